//===- Gradient.cpp - The chain rule for each op --------------------------===//

#include "rptq/Interpreter/Gradient.h"

#include "Attention.h"
#include "rptq/Interpreter/MatrixProduct.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace mlir::rptq;

static Matrix combine(Matrix lhs, const Matrix &rhs, auto function) {
  std::ranges::transform(lhs.flat(), rhs.flat(), lhs.flat().begin(), function);
  return lhs;
}

static Matrix transform(Matrix values, auto function) {
  std::ranges::transform(values.flat(), values.flat().begin(), function);
  return values;
}

static void backpropagateNorm(LayerNormOp op, ArrayRef<float> input,
                              ArrayRef<float> weight,
                              MutableArrayRef<float> gradient) {
  auto size = static_cast<double>(input.size());
  double mean =
      op.getRms() ? 0 : std::reduce(input.begin(), input.end(), 0.0) / size;
  double variance = op.getEpsilon().convertToDouble();
  double meanGradient = 0;
  double covariance = 0;
  for (size_t j = 0; j < input.size(); ++j) {
    gradient[j] *= weight[j];
    variance += (input[j] - mean) * (input[j] - mean) * (1 / size);
    meanGradient += gradient[j] * (1 / size);
    covariance += gradient[j] * (input[j] - mean) * (1 / size);
  }
  double shift = op.getRms() ? 0 : meanGradient;
  double slope = covariance / variance;
  double scale = 1 / std::sqrt(variance);
  for (size_t j = 0; j < input.size(); ++j)
    gradient[j] = static_cast<float>(
        (gradient[j] - shift - (input[j] - mean) * slope) * scale);
}

namespace {
struct Backpropagator {
  /// Evaluates `op` with other data for some of its operands.
  Matrix evaluateWith(Operation *op,
                      const DenseMap<Value, Matrix> &others) const {
    SequenceHistory history;
    auto find = [&](Value value) -> const Matrix & {
      return others.contains(value) ? others.at(value) : lookUp(value);
    };
    return evaluate(op, find, gradient.rows(), history);
  }

  void operator()(LinearOp op) const {
    add(op.getInput(),
        multiply(view(gradient), view(lookUp(op.getWeight())), precision));
  }

  void operator()(LayerNormOp op) const {
    Matrix result = gradient;
    for (int64_t i = 0; i < result.rows(); ++i)
      backpropagateNorm(op, lookUp(op.getInput()).row(i),
                        lookUp(op.getWeight()).flat(), result.row(i));
    add(op.getInput(), std::move(result));
  }

  /// By a central difference, so that each function is written once.
  void operator()(ActivationOp op) const {
    constexpr float kStep = 1.0F / 256;
    auto at = [&](float step) {
      DenseMap<Value, Matrix> moved;
      moved[op.getInput()] =
          transform(lookUp(op.getInput()), [=](float x) { return x + step; });
      return evaluateWith(op, moved);
    };
    Matrix slopes =
        combine(at(kStep), at(-kStep), [](float above, float below) {
          // Far out on a flat tail, the slope would be denormal and slow.
          return std::abs(above - below) < 1e-12F
                     ? 0
                     : (above - below) / (2 * kStep);
        });
    add(op.getInput(), combine(std::move(slopes), gradient, std::multiplies()));
  }

  /// A rotation's transpose is the rotation back.
  void operator()(RopeOp op) const {
    DenseMap<Value, Matrix> back;
    back[op.getInput()] = gradient;
    back[op.getPositions()] =
        transform(lookUp(op.getPositions()), std::negate());
    if (op.getBias())
      back[op.getBias()] = Matrix(1, gradient.columns());
    add(op.getInput(), evaluateWith(op, back));
  }

  void operator()(AttentionOp op) const {
    std::array gradients =
        backpropagateAttention(op, lookUp(op.getQuery()), lookUp(op.getKey()),
                               lookUp(op.getValue()), gradient);
    for (auto [operand, own] : llvm::zip(op.getOperands(), gradients))
      add(operand, std::move(own));
  }

  void operator()(AddOp op) const {
    add(op.getLhs(), gradient);
    add(op.getRhs(), gradient);
  }

  void operator()(MultiplyOp op) const {
    add(op.getLhs(), combine(gradient, lookUp(op.getRhs()), std::multiplies()));
    add(op.getRhs(), combine(gradient, lookUp(op.getLhs()), std::multiplies()));
  }

  void operator()(EmbeddingOp) const {}

  function_ref<const Matrix &(Value)> lookUp;
  const Matrix &gradient;
  function_ref<void(Value, Matrix)> add;
  Precision precision;
};
} // namespace

void rptq::backpropagate(Operation *op,
                         function_ref<const Matrix &(Value)> lookUp,
                         const Matrix &gradient,
                         function_ref<void(Value, Matrix)> add,
                         Precision precision) {
  TypeSwitch<Operation *>(op)
      .Case<LinearOp, LayerNormOp, ActivationOp, RopeOp, AttentionOp, AddOp,
            MultiplyOp, EmbeddingOp>(
          Backpropagator{lookUp, gradient, add, precision})
      .DefaultUnreachable("not an op of an imported model");
}
