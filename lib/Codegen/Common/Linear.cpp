//===- Linear.cpp - What every linear kernel needs ------------------------===//

#include "rptq/Codegen/Common/Linear.h"

#include "rptq/Codegen/Common/Math.h"

using namespace mlir;
using namespace mlir::rptq;

/// The bias, less what the zero points of the input add to each product.
static void foldBias(LinearOp op, const TensorStore &store, float *folded) {
  if (op.getBias())
    llvm::copy(Weight::read(op.getBias(), store).values.flat(), folded);
  QuantizedType type = getQuantization(op.getInput().getType());
  if (!type || !type.isStatic())
    return;

  Matrix weight = Weight::read(op.getWeight(), store).dequantize();
  std::vector<ClusterRecord> clusters =
      getClusterTable(op.getInput().getType());
  for (int64_t row : llvm::seq(weight.rows())) {
    double bias = folded[row];
    for (const ClusterRecord &cluster : clusters)
      for (int64_t column = cluster.begin; column < cluster.end; ++column)
        bias -= double{cluster.scale} * cluster.zeroPoint * weight[row, column];
    folded[row] = static_cast<float>(bias);
  }
}

LinearShape LinearShape::get(LinearOp op, const Operand &result,
                             Arguments &arguments, ProgramBuilder &builder) {
  DotInstruction dot = builder.getDotFor(op.getInput());
  RankedTensorType type = op.getWeight().getType();
  std::vector<PanelLayout> planes = Planes::get(op, dot).scanned;
  const PanelLayout &weight = planes.front();
  RowLayout columns = builder.addRows(
      arguments, "weight", {type, builder.addMatrix(op.getWeight(), planes)});

  int64_t biasBytes =
      weight.getPanels() * weight.width * int64_t{sizeof(float)};
  arguments.emplace_back(
      "bias",
      builder.addConstant(Space::Weights, biasBytes,
                          [op](const TensorStore &store, auto zeros) {
                            foldBias(op, store,
                                     reinterpret_cast<float *>(zeros.data()));
                          }));
  LinearShape shape = {.dot = dot,
                       .input =
                           builder.addRows(arguments, "input", op.getInput()),
                       .weight = weight,
                       .columns = columns,
                       .result = builder.addRows(arguments, "result", result),
                       .activation = op.getActivation()};
  if (op.getMultiplier())
    shape.multiplier =
        builder.addRows(arguments, "multiplier", op.getMultiplier());
  if (op.getResidual())
    shape.residual = builder.addRows(arguments, "residual", op.getResidual());
  return shape;
}

Expr LinearShape::finish(Frame &frame, const Expr &row, const Expr &channel,
                         Expr total) const {
  if (activation)
    total = activate(*activation, total);
  // The last panel may run past the end of a row.
  auto load = [&](StringRef name, const RowLayout &layout) {
    return frame.getRows(name, layout)
        .getFloats(row)
        .loadWithin(layout.channels,
                    layout.channels % weight.width == 0
                        ? channel
                        : min(channel, (layout.channels - 1) / layout.lanes *
                                           layout.lanes));
  };
  if (multiplier)
    total = total * load("multiplier", *multiplier);
  if (residual)
    total = total + load("residual", *residual);
  return total;
}
