//===- Expr.cpp - Arithmetic that emits ops -------------------------------===//

#include "rptq/Codegen/Common/Expr.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::rptq;

static bool isFloat(Type type) {
  return isa<FloatType>(getElementTypeOrSelf(type));
}

static Type withElement(Type type, Type element) {
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.clone(element) : element;
}

std::optional<int64_t> Expr::getIntegerLiteral() const {
  const auto *number = std::get_if<int64_t>(&content);
  return number ? std::optional(*number) : std::nullopt;
}

Value Expr::materialize(ImplicitLocOpBuilder &b, Type type) const {
  if (!isLiteral())
    return getType() == type
               ? getValue()
               : vector::BroadcastOp::create(b, type, getValue()).getResult();

  Type element = getElementTypeOrSelf(type);
  std::optional<int64_t> integer = getIntegerLiteral();
  TypedAttr number;
  if (isFloat(element))
    number = b.getFloatAttr(element, integer ? static_cast<double>(*integer)
                                             : std::get<double>(content));
  else
    number = b.getIntegerAttr(element, std::get<int64_t>(content));
  if (auto vector = dyn_cast<VectorType>(type))
    number = DenseElementsAttr::get(vector, number);
  return arith::ConstantOp::create(b, number);
}

template <typename OpTy>
static Expr emitCast(const Expr &from, Type element) {
  ImplicitLocOpBuilder &b = from.getBuilder();
  return {b, OpTy::create(b, withElement(from.getType(), element),
                          from.getValue())};
}

Expr Expr::to(Type element) const {
  Type from = getElementTypeOrSelf(getType());
  if (from == element)
    return *this;
  if (isFloat(element))
    return emitCast<arith::SIToFPOp>(*this, element);
  if (isFloat(from))
    return emitCast<arith::FPToSIOp>(*this, element);
  if (from.isIndex() || element.isIndex())
    return emitCast<arith::IndexCastOp>(*this, element);
  if (from.getIntOrFloatBitWidth() < element.getIntOrFloatBitWidth())
    return emitCast<arith::ExtSIOp>(*this, element);
  return emitCast<arith::TruncIOp>(*this, element);
}

Expr Expr::zeroExtend(Type element) const {
  return emitCast<arith::ExtUIOp>(*this, element);
}

Expr Expr::bitcast(Type element) const {
  auto from = dyn_cast<VectorType>(getType());
  if (!from)
    return emitCast<arith::BitcastOp>(*this, element);
  int64_t lanes = from.getNumElements() * from.getElementTypeBitWidth() /
                  element.getIntOrFloatBitWidth();
  return {*builder, vector::BitCastOp::create(
                        *builder, VectorType::get(lanes, element), getValue())};
}

Expr Expr::splat(int64_t lanes) const {
  return {*builder, materialize(*builder, VectorType::get(lanes, getType()))};
}

Expr Expr::getElement(int64_t index) const {
  return {*builder, vector::ExtractOp::create(*builder, getValue(), index)};
}

namespace {
/// Operands brought to one type, that of a vector among them if there is one.
struct Unified {
  explicit Unified(ArrayRef<Expr> operands) {
    for (const Expr &operand : operands) {
      if (operand.isLiteral() || isa_and_present<VectorType>(type))
        continue;
      type = operand.getType();
      builder = &operand.getBuilder();
    }
    if (!builder)
      llvm::reportFatalInternalError("an operation on literals alone");
    for (const Expr &operand : operands)
      values.push_back(operand.materialize(*builder, type));
  }

  template <typename OpTy>
  Expr emit(auto... attributes) const {
    return {*builder,
            builder->createOrFold<OpTy>(attributes..., values[0], values[1])};
  }

  ImplicitLocOpBuilder *builder = nullptr;
  Type type;
  SmallVector<Value, 3> values;
};
} // namespace

template <typename IntegerOp, typename FloatOp = IntegerOp>
static Expr emitArithmetic(const Expr &lhs, const Expr &rhs, auto fold) {
  std::optional<int64_t> left = lhs.getIntegerLiteral();
  std::optional<int64_t> right = rhs.getIntegerLiteral();
  if (left && right)
    return fold(*left, *right);
  Unified operands({lhs, rhs});
  return isFloat(operands.type) ? operands.emit<FloatOp>()
                                : operands.emit<IntegerOp>();
}

Expr rptq::operator+(const Expr &lhs, const Expr &rhs) {
  return emitArithmetic<arith::AddIOp, arith::AddFOp>(lhs, rhs, std::plus());
}
Expr rptq::operator-(const Expr &lhs, const Expr &rhs) {
  return emitArithmetic<arith::SubIOp, arith::SubFOp>(lhs, rhs, std::minus());
}
Expr rptq::operator*(const Expr &lhs, const Expr &rhs) {
  return emitArithmetic<arith::MulIOp, arith::MulFOp>(lhs, rhs,
                                                      std::multiplies());
}
Expr rptq::operator/(const Expr &lhs, const Expr &rhs) {
  return emitArithmetic<arith::DivUIOp, arith::DivFOp>(lhs, rhs,
                                                       std::divides());
}
Expr rptq::operator%(const Expr &lhs, const Expr &rhs) {
  return emitArithmetic<arith::RemUIOp, arith::RemFOp>(lhs, rhs,
                                                       std::modulus());
}
Expr rptq::operator&(const Expr &lhs, const Expr &rhs) {
  return emitArithmetic<arith::AndIOp>(lhs, rhs, std::bit_and());
}

Expr rptq::operator|(const Expr &lhs, const Expr &rhs) {
  return emitArithmetic<arith::OrIOp>(lhs, rhs, std::bit_or());
}

Expr rptq::operator^(const Expr &lhs, const Expr &rhs) {
  return emitArithmetic<arith::XOrIOp>(lhs, rhs, std::bit_xor());
}

Expr rptq::operator<<(const Expr &lhs, const Expr &rhs) {
  return emitArithmetic<arith::ShLIOp>(
      lhs, rhs, [](int64_t a, int64_t b) { return a << b; });
}

Expr rptq::operator>>(const Expr &lhs, const Expr &rhs) {
  return emitArithmetic<arith::ShRUIOp>(
      lhs, rhs, [](uint64_t a, int64_t b) { return a >> b; });
}

Expr rptq::shiftRightSigned(const Expr &lhs, const Expr &rhs) {
  return Unified({lhs, rhs}).emit<arith::ShRSIOp>();
}

Expr rptq::operator<(const Expr &lhs, const Expr &rhs) {
  Unified operands({lhs, rhs});
  return isFloat(operands.type)
             ? operands.emit<arith::CmpFOp>(arith::CmpFPredicate::OLT)
             : operands.emit<arith::CmpIOp>(arith::CmpIPredicate::slt);
}

Expr rptq::equal(const Expr &lhs, const Expr &rhs) {
  return Unified({lhs, rhs}).emit<arith::CmpIOp>(arith::CmpIPredicate::eq);
}

Expr rptq::select(const Expr &condition, const Expr &lhs, const Expr &rhs) {
  return Unified({lhs, rhs}).emit<arith::SelectOp>(condition.getValue());
}

Expr rptq::fma(const Expr &a, const Expr &b, const Expr &c) {
  Unified operands({a, b, c});
  return {*operands.builder,
          math::FmaOp::create(*operands.builder, operands.values)};
}

Expr rptq::abs(const Expr &x) { return x.apply<math::AbsFOp>(); }
Expr rptq::floor(const Expr &x) { return x.apply<math::FloorOp>(); }
Expr rptq::roundEven(const Expr &x) { return x.apply<math::RoundEvenOp>(); }

static Expr emitReduction(vector::CombiningKind kind, const Expr &vector,
                          arith::FastMathFlags flags) {
  ImplicitLocOpBuilder &b = vector.getBuilder();
  return {b, vector::ReductionOp::create(b, kind, vector.getValue(), flags)};
}

Expr rptq::sumOfElements(const Expr &vector) {
  return emitReduction(vector::CombiningKind::ADD, vector,
                       arith::FastMathFlags::reassoc |
                           arith::FastMathFlags::nsz);
}

Expr rptq::maxOfElements(const Expr &vector) {
  return emitReduction(vector::CombiningKind::MAXNUMF, vector,
                       arith::FastMathFlags::nnan | arith::FastMathFlags::nsz);
}

Expr rptq::makeVector(ArrayRef<Expr> elements) {
  Unified operands(elements);
  auto type = VectorType::get(std::ssize(elements), operands.type);
  return {*operands.builder, vector::FromElementsOp::create(
                                 *operands.builder, type, operands.values)};
}

Expr rptq::sumOfPairs(const Expr &vector) {
  ImplicitLocOpBuilder &b = vector.getBuilder();
  auto halves = vector::DeinterleaveOp::create(b, vector.getValue());
  return Expr(b, halves.getRes1()) + Expr(b, halves.getRes2());
}
