//===- GPTQTest.cpp - Fitting and rounding a layer ------------------------===//

#include "Quantize/GPTQ.h"
#include "Quantize/LayerQuantizer.h"
#include "rptq/Interpreter/MatrixProduct.h"

#include <gtest/gtest.h>

#include <random>

using namespace mlir;
using namespace mlir::rptq;

namespace {
struct GPTQTest : testing::Test {
  static constexpr int64_t kRows = 150;
  static constexpr int64_t kColumns = 77;

  GPTQTest() {
    context.loadDialect<RPTQDialect>();
    type = RankedTensorType::get(
        {kRows, kColumns},
        QuantizedType::get(&context, 4, Scaling::Stored, {5, 40, 32}));
  }

  Matrix draw(int64_t rows, int64_t columns) {
    Matrix matrix(rows, columns);
    for (float &value : matrix.flat())
      value = std::normal_distribution<float>()(random);
    return matrix;
  }

  Matrix apply(const Matrix &layer) const {
    return multiply(view(input), transpose(view(layer)));
  }

  static double getError(const Matrix &actual, const Matrix &expected) {
    double sum = 0;
    for (auto [a, b] : llvm::zip_equal(actual.flat(), expected.flat()))
      sum += (a - b) * (a - b);
    return sum;
  }

  double getError(Weight rounded) const {
    return getError(apply(std::move(rounded).dequantize()), apply(weight));
  }

  MLIRContext context;
  RankedTensorType type;
  std::mt19937 random{1}; // NOLINT(bugprone-random-generator-seed)
  Matrix weight = draw(kRows, kColumns);
  /// Its channels are mixes of fewer sources, and so are correlated.
  const Matrix input = multiply(view(draw(500, 30)), view(draw(30, kColumns)));
  Matrix noFactors;
  WeightedRows rows{input, noFactors, /*centre=*/false};
  Hessian hessian{rows};
};

TEST_F(GPTQTest, BlocksOfAHessianAreRoundedEachByItself) {
  // The blocks end inside clusters, and the last is narrower than the others.
  constexpr int64_t kWidth = 30;
  Matrix blocks = *Hessian(rows, kWidth).factorInverse(0.01F);
  Matrix masked = hessian.get();
  for (int64_t i = 0; i < kColumns; ++i)
    for (int64_t j = 0; j < kColumns; ++j)
      masked[i, j] *= i / kWidth == j / kWidth ? 1 : 0;
  Matrix whole = *Hessian(std::move(masked)).factorInverse(0.01F);

  Matrix expected = roundWeight(weight, type, whole, false).dequantize();
  Matrix actual = roundWeight(weight, type, blocks, false).dequantize();
  // A last bit may tip a code over, and with it the rest of its row.
  EXPECT_LT(getError(actual, expected), 0.05 * getError(weight, expected));
}

TEST_F(GPTQTest, BlocksOfAHessianStillFitTowardTheTarget) {
  const Matrix target = apply(draw(kRows, kColumns));
  double before = getError(apply(weight), target);
  fitWeight(weight, rows, Hessian(rows, 30),
            WeightedRows(target, noFactors, false));
  EXPECT_LT(getError(apply(weight), target), 0.6 * before);
}

TEST_F(GPTQTest, BFloat16ProductsAreNearExactOnes) {
  // Several tiles, and ragged ones.
  const Matrix a = draw(401, 77);
  const Matrix b = draw(77, 790);
  const Matrix flipped = b.transposed();
  const Matrix start = draw(401, 790);
  for (ConstMatrixView right : {view(b), transpose(view(flipped))}) {
    Matrix exact = start;
    Matrix rough = start;
    multiply(view(a), right, view(exact), -2, 3);
    multiply(view(a), right, view(rough), -2, 3, Precision::BFloat16);
    EXPECT_LT(getError(rough, exact), 1e-4 * getError(exact, start));
  }
  Hessian rough(WeightedRows(b, noFactors, false), 0, Precision::BFloat16);
  const Matrix exact = multiply(transpose(view(b)), view(b));
  EXPECT_LT(getError(rough.get(), exact),
            1e-4 * getError(exact, Matrix(790, 790)));
}

TEST_F(GPTQTest, FactorInvertsTheDampedHessian) {
  const Matrix factor = *hessian.factorInverse(0.1F);
  Matrix damped = multiply(transpose(view(input)), view(input));
  float trace = 0;
  for (int64_t i = 0; i < kColumns; ++i)
    trace += damped[i, i];
  for (int64_t i = 0; i < kColumns; ++i)
    damped[i, i] += 0.1F * trace / kColumns;

  Matrix product = multiply(
      view(multiply(transpose(view(factor)), view(factor))), view(damped));
  for (int64_t i = 0; i < kColumns; ++i) {
    for (int64_t j = 0; j < kColumns; ++j) {
      ASSERT_NEAR((product[i, j]), i == j, 1e-4);
      ASSERT_TRUE(j >= i || (factor[i, j]) == 0);
    }
  }
}

TEST_F(GPTQTest, PlainRoundingIsWithinHalfAStep) {
  Weight rounded = roundWeight(weight, type, {}, /*clips=*/false);
  Matrix values = Weight(rounded).dequantize();
  for (int64_t i = 0; i < kRows; ++i)
    for (int64_t j = 0; j < kColumns; ++j)
      ASSERT_LE(std::abs((values[i, j]) - (weight[i, j])),
                0.5001F * (rounded.scales[i, (j >= 5) + (j >= 45)]));
}

TEST_F(GPTQTest, BeatsPlainRounding) {
  double plain = getError(roundWeight(weight, type, {}, false));
  EXPECT_LT(getError(roundWeight(weight, type, {}, true)), plain);
  EXPECT_LT(
      getError(roundWeight(weight, type, *hessian.factorInverse(0.01F), false)),
      plain / 2);
}

TEST_F(GPTQTest, ChanceCorrelationsAreNotTrusted) {
  // The channels are independent, so on other tokens an error counts as it is.
  const Matrix few = draw(kColumns, kColumns);
  auto getTrueError = [&](float shrinkage) {
    Recipe recipe = {.shrinkage = shrinkage};
    Matrix bias(1, kRows);
    Weight rounded = LayerQuantizer(recipe, few, {}, Precision::Float32)
                         .quantize(weight, bias, type, {}, {});
    return getError(std::move(rounded).dequantize(), weight);
  };
  double least =
      getError(roundWeight(weight, type, {}, false).dequantize(), weight);
  EXPECT_GT(getTrueError(0), 2 * least);
  EXPECT_LT(getTrueError(4), 1.1 * least);
}

TEST_F(GPTQTest, RowsMakeUpForEachOther) {
  // The model feels only a few mixes of the rows.
  const Matrix mixes = draw(40, kRows);
  const Matrix fisher = multiply(transpose(view(mixes)), view(mixes));
  auto getFelt = [&](const Matrix &layer) {
    return multiply(view(apply(layer)), transpose(view(mixes)));
  };
  const Matrix factor = *hessian.factorInverse(0.01F);
  auto getHarm = [&](const Matrix &known) {
    return getError(
        getFelt(roundWeight(weight, type, factor, false, known).dequantize()),
        getFelt(weight));
  };
  EXPECT_LT(getHarm(fisher), getHarm({}) / 2);
}

TEST_F(GPTQTest, FittingMovesTowardTheTarget) {
  const Matrix target = apply(draw(kRows, kColumns));
  double before = getError(apply(weight), target);
  fitWeight(weight, rows, hessian, {target, noFactors, /*centre=*/false});
  EXPECT_LT(getError(apply(weight), target), before / 4);
}

TEST_F(GPTQTest, SingularHessianFallsBackAndSaysSo) {
  Recipe recipe = llvm::cantFail(Recipe::get("paper"));
  const Matrix zeros(10, kColumns);
  LayerQuantizer layers(recipe, zeros, {});
  EXPECT_TRUE(layers.getNote().ends_with("rounded to nearest"));
  Matrix bias(1, kRows);
  EXPECT_EQ(layers.quantize(weight, bias, type, {}).codes.flat(),
            roundWeight(weight, type, {}, false).codes.flat());
}

TEST_F(GPTQTest, ZeroWeightsStayZero) {
  Weight rounded = roundWeight(Matrix(kRows, kColumns), type,
                               *hessian.factorInverse(0.01F), true);
  EXPECT_EQ(getMagnitude(std::move(rounded).dequantize().flat()), 0);
}

} // namespace
