//===- Math.h - Functions that kernels apply ------------------------------===//

#ifndef RPTQ_CODEGEN_COMMON_MATH_H
#define RPTQ_CODEGEN_COMMON_MATH_H

#include "rptq/Codegen/Common/Expr.h"
#include "rptq/Dialect/RPTQ/IR/RPTQAttributes.h"

namespace mlir::rptq {

/// 2 to the power `x`, to three parts in a million. It is exactly 0 from -127
/// down; `x` may not exceed 127.
Expr exp2(const Expr &x);
Expr log2(const Expr &x);
Expr sqrt(const Expr &x);
/// The cosine and sine of `turns` whole circles.
std::pair<Expr, Expr> cosAndSin(const Expr &turns);
Expr activate(Activation kind, const Expr &x);

/// Expands what is left of these into arithmetic: kernels call no library.
LogicalResult approximateMath(Operation *root);

} // namespace mlir::rptq

#endif // RPTQ_CODEGEN_COMMON_MATH_H
