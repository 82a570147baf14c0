//===- Math.h - Functions that kernels apply ------------------------------===//

#ifndef RPTQ_CODEGEN_COMMON_MATH_H
#define RPTQ_CODEGEN_COMMON_MATH_H

#include "rptq/Codegen/Common/Expr.h"
#include "rptq/Dialect/RPTQ/IR/RPTQAttributes.h"

namespace mlir::rptq {

/// Adding this rounds a float below 2^22 to an integer, with ties to even, and
/// leaves that in its lowest bits.
inline constexpr double kRounder = 0x1.8p23;

/// 2 to the power `x`, to three parts in a million. It is 0 from -150 down, and
/// may be from -126; `x` may not exceed 127.
Expr exp2(const Expr &x);
Expr log2(const Expr &x);
Expr sqrt(const Expr &x);
/// The cosine and sine of `turns` whole circles.
std::pair<Expr, Expr> cosAndSin(const Expr &turns);
Expr activate(Activation kind, const Expr &x);

/// `x` times 2 to the power of a whole number, as a target does it.
using ScaleFn = Expr(const Expr &x, const Expr &exponent);

/// Expands what is left of these into arithmetic: kernels call no library.
/// Vectors use `scale`, if there is one.
LogicalResult approximateMath(Operation *root, ScaleFn *scale = nullptr);

} // namespace mlir::rptq

#endif // RPTQ_CODEGEN_COMMON_MATH_H
