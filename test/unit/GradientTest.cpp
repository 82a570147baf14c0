//===- GradientTest.cpp - Gradients, against finite differences -----------===//

#include "rptq/Interpreter/Gradient.h"
#include "mlir/Parser/Parser.h"
#include "rptq/Dialect/RPTQ/IR/RPTQOps.h"

#include <gtest/gtest.h>

#include <random>

using namespace mlir;
using namespace mlir::rptq;

/// More rows than the interpreter's band of queries.
static constexpr int64_t kRows = 131;
static constexpr const char *kOps = R"(
!x = tensor<?x8xf32>
!k = tensor<?x4xf32>
!b = tensor<8xf32>
func.func @f(%x: !x, %y: !x, %k: !k, %v: !k, %w: tensor<4x8xf32>, %b: !b,
             %p: tensor<?xi32>, %c: !rptq.cache) {
  rptq.linear %x, %w : (!x, tensor<4x8xf32>) -> !k
  rptq.layer_norm %x, %b, %b epsilon 0.25 : (!x, !b, !b) -> !x
  rptq.layer_norm rms %x, %b, %b epsilon 0.25 : (!x, !b, !b) -> !x
  rptq.activation silu %x : !x -> !x
  rptq.activation gelu_tanh %x : !x -> !x
  rptq.rope %x, %p, %b frequencies [1.0, 0.1] : (!x, tensor<?xi32>, !b) -> !x
  rptq.attention %x, %k, %v in %c heads 4 scale 0.7 : (!x, !k, !k) -> !x
  rptq.add %x, %y : (!x, !x) -> !x
  rptq.multiply %x, %y : (!x, !x) -> !x
  return
})";

static double dot(const Matrix &a, const Matrix &b) {
  return std::inner_product(a.flat().begin(), a.flat().end(), b.flat().begin(),
                            0.0);
}

TEST(Gradient, ForetellsASmallStep) {
  MLIRContext context;
  context.loadDialect<RPTQDialect, func::FuncDialect>();
  auto module = parseSourceString<ModuleOp>(kOps, &context);
  ASSERT_TRUE(module);
  Block &body = cast<func::FuncOp>(module->front()).front();

  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed)
  auto draw = [&](Value value) {
    auto type = cast<ShapedType>(value.getType());
    if (type.getElementType().isInteger())
      return toIndexColumn(llvm::to_vector(llvm::seq<int32_t>(kRows)));
    int64_t rows = type.getRank() == 1 ? 1 : type.getDimSize(0);
    Matrix matrix(type.isDynamicDim(0) ? kRows : rows, getNumChannels(type));
    for (float &element : matrix.flat())
      element = std::normal_distribution<float>()(random);
    return matrix;
  };
  DenseMap<Value, Matrix> live;
  for (Value argument : body.getArguments().drop_back())
    live[argument] = draw(argument);
  auto lookUp = [&](Value value) -> const Matrix & { return live.at(value); };

  int operands = 0;
  for (Operation &op : body.without_terminator()) {
    const Matrix gradient = draw(op.getResult(0));
    SmallVector<std::pair<Value, Matrix>> found;
    backpropagate(&op, lookUp, gradient, [&](Value operand, Matrix own) {
      found.emplace_back(operand, std::move(own));
    });
    for (const auto &[operand, own] : found) {
      constexpr float kStep = 0.01F;
      const Matrix direction = draw(operand);
      auto move = [&](float step) {
        for (auto [element, way] :
             llvm::zip(live[operand].flat(), direction.flat()))
          element += step * way;
        SequenceHistory history;
        return dot(evaluate(&op, lookUp, kRows, history), gradient);
      };
      double above = move(kStep);
      EXPECT_NEAR((above - move(-2 * kStep)) / (2 * kStep), dot(own, direction),
                  1e-3 * std::sqrt(dot(own, own)))
          << op.getName().getStringRef().str();
      move(kStep);
      ++operands;
    }
  }
  EXPECT_EQ(operands, 13);
}
