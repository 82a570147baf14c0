//===- Expr.h - Arithmetic that emits ops ---------------------------------===//
//
// Kernels are mostly formulas, and read best as formulas: `a * b + 1` emits the
// arith ops for it. A scalar beside a vector is broadcast, and a C++ number
// takes the type of the other operand.
//
//===----------------------------------------------------------------------===//

#ifndef RPTQ_CODEGEN_COMMON_EXPR_H
#define RPTQ_CODEGEN_COMMON_EXPR_H

#include "mlir/IR/Builders.h"

#include <variant>

namespace mlir::rptq {

class Expr {
public:
  Expr() = default;
  Expr(ImplicitLocOpBuilder &builder, Value value)
      : builder(&builder), content(value) {}
  Expr(std::integral auto number) : content(static_cast<int64_t>(number)) {}
  Expr(std::floating_point auto number)
      : content(static_cast<double>(number)) {}

  bool isLiteral() const { return !builder; }
  std::optional<int64_t> getIntegerLiteral() const;

  // These need an emitted value, not a literal.
  Value getValue() const { return std::get<Value>(content); }
  Type getType() const { return getValue().getType(); }
  ImplicitLocOpBuilder &getBuilder() const { return *builder; }

  /// This as a value of `type`: a literal becomes a constant, and a scalar is
  /// broadcast.
  Value materialize(ImplicitLocOpBuilder &builder, Type type) const;

  /// Converts each element. Integers are signed; floats are truncated.
  Expr to(Type element) const;
  /// Widens each element, read as unsigned, to a wider integer.
  Expr zeroExtend(Type element) const;
  /// The same bits as elements of another type.
  Expr bitcast(Type element) const;
  Expr splat(int64_t lanes) const;
  Expr getElement(int64_t index) const;

  /// Emits `OpTy` with this as its operand.
  template <typename OpTy>
  Expr apply() const {
    return {*builder, OpTy::create(*builder, getValue())};
  }

private:
  ImplicitLocOpBuilder *builder = nullptr;
  std::variant<int64_t, double, Value> content;
};

Expr operator+(const Expr &lhs, const Expr &rhs);
Expr operator-(const Expr &lhs, const Expr &rhs);
Expr operator*(const Expr &lhs, const Expr &rhs);
/// Integers must not be negative.
Expr operator/(const Expr &lhs, const Expr &rhs);
Expr operator%(const Expr &lhs, const Expr &rhs);
Expr operator&(const Expr &lhs, const Expr &rhs);
Expr operator|(const Expr &lhs, const Expr &rhs);
Expr operator^(const Expr &lhs, const Expr &rhs);
Expr operator<<(const Expr &lhs, const Expr &rhs);
/// Shifts in zeros.
Expr operator>>(const Expr &lhs, const Expr &rhs);
Expr shiftRightSigned(const Expr &lhs, const Expr &rhs);
Expr operator<(const Expr &lhs, const Expr &rhs);
Expr equal(const Expr &lhs, const Expr &rhs);

Expr select(const Expr &condition, const Expr &lhs, const Expr &rhs);
inline Expr min(const Expr &a, const Expr &b) { return select(a < b, a, b); }
inline Expr max(const Expr &a, const Expr &b) { return select(b < a, a, b); }
inline Expr ceilDiv(const Expr &a, int64_t b) { return (a + (b - 1)) / b; }

/// `a * b + c`, rounded once.
Expr fma(const Expr &a, const Expr &b, const Expr &c);
Expr abs(const Expr &x);
Expr floor(const Expr &x);
Expr roundEven(const Expr &x);

Expr sumOfElements(const Expr &vector);
Expr maxOfElements(const Expr &vector);
Expr makeVector(ArrayRef<Expr> elements);
/// Adds each pair of neighbouring lanes, which halves their number.
Expr sumOfPairs(const Expr &vector);

} // namespace mlir::rptq

#endif // RPTQ_CODEGEN_COMMON_EXPR_H
