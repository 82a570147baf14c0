//===- Math.cpp - Functions that kernels apply ----------------------------===//

#include "rptq/Codegen/Common/Math.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

#include <numbers>

using namespace mlir;
using namespace mlir::rptq;

Expr rptq::exp2(const Expr &x) { return x.apply<math::Exp2Op>(); }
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

static Expr expandExp2(const Expr &x, ScaleFn *scale) {
  auto approximate = [](const Expr &fraction) {
    // The least relative error on [-1/2, 1/2] that leaves 2^0 exact.
    constexpr std::array kCoefficients = {0.0095828635, 0.0559064578,
                                          0.240240986, 0.69312419, 1.0};
    Expr series = kCoefficients.front();
    for (double coefficient : llvm::drop_begin(kCoefficients))
      series = fma(series, fraction, coefficient);
    return series;
  };
  if (scale && isa<VectorType>(x.getType())) {
    Expr whole = roundEven(x);
    return scale(approximate(x - whole), whole);
  }

  // One shift makes an exponent of the rounded integer.
  constexpr double kExponentBias = 127;
  constexpr double kShifter = kRounder + kExponentBias;
  Expr bounded = max(x, -kExponentBias);
  Expr shifted = bounded + kShifter;
  Builder &b = x.getBuilder();
  Expr power = (shifted.bitcast(b.getI32Type()) << 23).bitcast(b.getF32Type());
  return approximate(bounded - (shifted - kShifter)) * power;
}

LogicalResult rptq::approximateMath(Operation *root, ScaleFn *scale) {
  root->walk([&](math::Exp2Op op) {
    ImplicitLocOpBuilder b(op.getLoc(), op);
    op.replaceAllUsesWith(expandExp2({b, op.getOperand()}, scale).getValue());
    op.erase();
  });
  RewritePatternSet patterns(root->getContext());
  populateMathPolynomialApproximationPatterns(patterns, [](StringRef name) {
    return llvm::is_contained({"math.cos", "math.erf", "math.log2", "math.sin"},
                              name);
  });
  return applyPatternsGreedily(root, std::move(patterns));
}
