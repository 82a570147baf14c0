//===- Math.cpp - Functions that kernels apply ----------------------------===//

#include "rptq/Codegen/Common/Math.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

#include <numbers>

using namespace mlir;
using namespace mlir::rptq;

Expr rptq::exp2(const Expr &x) {
  // Adding 1.5 * 2^23 rounds to an integer and leaves it in the lowest bits,
  // from where one shift makes it an exponent.
  constexpr double kExponentBias = 127;
  constexpr double kShifter = 0x1.8p23 + kExponentBias;
  Expr bounded = max(x, -kExponentBias);
  Expr shifted = bounded + kShifter;
  Expr fraction = bounded - (shifted - kShifter);
  Builder &b = x.getBuilder();
  Expr power = (shifted.bitcast(b.getI32Type()) << 23).bitcast(b.getF32Type());

  // Taylor's series on [-1/2, 1/2].
  auto coefficient = [](int n) {
    return std::pow(std::numbers::ln2, n) / std::tgamma(n + 1);
  };
  constexpr int kDegree = 5;
  Expr series = coefficient(kDegree);
  for (int n = kDegree - 1; n >= 0; --n)
    series = fma(series, fraction, coefficient(n));
  return series * power;
}

Expr rptq::log2(const Expr &x) { return x.apply<math::Log2Op>(); }
Expr rptq::sqrt(const Expr &x) { return x.apply<math::SqrtOp>(); }

std::pair<Expr, Expr> rptq::cosAndSin(const Expr &turns) {
  Expr angle = (turns - roundEven(turns)) * (2 * std::numbers::pi);
  return {angle.apply<math::CosOp>(), angle.apply<math::SinOp>()};
}

Expr rptq::activate(Activation kind, const Expr &x) {
  // The bound keeps the quotient a normal number.
  auto timesSigmoid = [&](const Expr &exponent) {
    return x / (1 + exp2(min(exponent, 80)));
  };
  switch (kind) {
  case Activation::Relu:
    return max(x, 0);
  case Activation::Gelu:
    return x *
           fma((x * (1 / std::numbers::sqrt2)).apply<math::ErfOp>(), 0.5, 0.5);
  case Activation::Silu:
    return timesSigmoid(x * -std::numbers::log2e);
  case Activation::GeluTanh: {
    // (1 + tanh(u)) / 2 = 1 / (1 + exp(-2u)).
    double factor = -2 * std::numbers::log2e * std::sqrt(2 / std::numbers::pi);
    return timesSigmoid(x * fma(x * x, factor * 0.044715, factor));
  }
  }
  llvm_unreachable("unknown activation");
}

LogicalResult rptq::approximateMath(Operation *root) {
  RewritePatternSet patterns(root->getContext());
  populateMathPolynomialApproximationPatterns(patterns, [](StringRef name) {
    return llvm::is_contained({"math.cos", "math.erf", "math.log2", "math.sin"},
                              name);
  });
  return applyPatternsGreedily(root, std::move(patterns));
}
