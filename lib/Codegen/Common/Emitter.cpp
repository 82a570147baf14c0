//===- Emitter.cpp - Loops and memory for kernels -------------------------===//

#include "rptq/Codegen/Common/Emitter.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::rptq;

void rptq::registerKernelDialects(DialectRegistry &registry) {
  registry
      .insert<arith::ArithDialect, LLVM::LLVMDialect, math::MathDialect,
              memref::MemRefDialect, scf::SCFDialect, vector::VectorDialect>();
}

Emitter::Emitter(const ImplicitLocOpBuilder &builder, int64_t lanes)
    : ImplicitLocOpBuilder(builder), lanes(lanes), i8(getI8Type()),
      i16(getI16Type()), i32(getI32Type()), f32(getF32Type()) {}

Expr Emitter::vector(Type element, const Expr &value) {
  return {*this, value.materialize(*this, getLanesType(element))};
}

Expr Emitter::getLaneNumbers() {
  auto numbers = llvm::to_vector(llvm::seq<int32_t>(lanes));
  return {*this, arith::ConstantOp::create(*this, getI32VectorAttr(numbers))};
}

Expr Emitter::lanesBefore(const Expr &first, const Expr &end) {
  Expr numbers = getLaneNumbers();
  return numbers < Expr(*this, index(end - first)).to(i32);
}

Expr Emitter::lanesIn(const Expr &first, const Interval &range) {
  return lanesBefore(first, range.end) ^ lanesBefore(first, range.begin);
}

Exprs Emitter::fold(const Interval &range, int64_t step, ArrayRef<Expr> initial,
                    function_ref<Exprs(Expr, ArrayRef<Expr>)> body,
                    bool staysRolled) {
  auto unwrap = [](ArrayRef<Expr> exprs) {
    return llvm::map_to_vector(exprs, std::mem_fn(&Expr::getValue));
  };
  auto wrap = [&](ValueRange values) -> Exprs {
    return llvm::map_to_vector(values,
                               [&](Value value) { return Expr(*this, value); });
  };
  Value begin = index(range.begin);
  Value end = index(range.end);
  // The callback's builder is this one, moved into the loop.
  auto op = scf::ForOp::create(
      *this, begin, end, index(step), unwrap(initial),
      [&](OpBuilder &, Location, Value counter, ValueRange carried) {
        Exprs next = body(Expr(*this, counter), wrap(carried));
        scf::YieldOp::create(*this, unwrap(next));
      });
  if (staysRolled)
    op->setAttr(
        "loop_annotation",
        parseAttribute("#llvm.loop_annotation<unroll = <disable = true>>",
                       getContext()));
  return wrap(op.getResults());
}

Expr Emitter::foldOne(const Interval &range, int64_t step, const Expr &initial,
                      function_ref<Expr(Expr, Expr)> body) {
  return fold(range, step, initial, [&](Expr counter, ArrayRef<Expr> carried) {
    return Exprs{body(counter, carried[0])};
  })[0];
}

void Emitter::loop(const Interval &range, int64_t step,
                   function_ref<void(Expr)> body) {
  fold(range, step, {}, [&](Expr counter, ArrayRef<Expr>) {
    body(counter);
    return Exprs();
  });
}

void Emitter::branch(const Expr &condition, function_ref<void()> then,
                     function_ref<void()> otherwise) {
  bool hasElse = static_cast<bool>(otherwise);
  auto op = scf::IfOp::create(*this, condition.getValue(), hasElse);
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.thenBlock());
  then();
  if (!hasElse)
    return;
  setInsertionPointToStart(op.elseBlock());
  otherwise();
}

Expr Emitter::sharedSum(const Interval &range, int64_t step,
                        function_ref<Expr(Expr)> term) {
  return sumOfLanes(
      foldOne(range, step, vector(f32, 0),
              [&](Expr counter, Expr sum) { return sum + term(counter); }));
}

Expr Emitter::exchangeLanes(const Expr &value, int64_t bit) {
  auto sources = llvm::map_to_vector(llvm::seq(lanes),
                                     [&](int64_t lane) { return lane ^ bit; });
  return {*this, vector::ShuffleOp::create(*this, value.getValue(),
                                           value.getValue(), sources)};
}

void Emitter::replaceBits(const Array &words, const Expr &mask,
                          const Expr &bits) {
  Expr old = isa<VectorType>(bits.getType()) ? words.load(0) : words[0];
  words.store(0, (old & (mask ^ -1)) | bits);
}

Expr Emitter::loadLanes(Value memref, const Expr &first, Value mask) {
  Type element = cast<MemRefType>(memref.getType()).getElementType();
  VectorType type = getLanesType(element);
  Value position = index(first);
  if (!mask)
    return {*this, vector::LoadOp::create(*this, type, memref, position)};
  return {*this,
          vector::MaskedLoadOp::create(*this, type, memref, position, mask,
                                       vector(element, 0).getValue())};
}

void Emitter::storeLanes(Value memref, const Expr &first, Value mask,
                         Value value) {
  if (mask)
    vector::MaskedStoreOp::create(*this, memref, index(first), mask, value);
  else
    vector::StoreOp::create(*this, value, memref, index(first));
}

Array Array::as(Type other) const {
  Array result = *this;
  result.element = other;
  return result;
}

Array Array::operator+(const Expr &count) const {
  Array result = *this;
  result.offset = offset + count * (element.getIntOrFloatBitWidth() / 8);
  return result;
}

Value Array::getView() const {
  Emitter &e = *emitter;
  Expr size(e, memref::DimOp::create(e, bytes, 0));
  size = (size - offset) / (element.getIntOrFloatBitWidth() / 8);
  auto type =
      MemRefType::get(ShapedType::kDynamic, element, AffineMap(),
                      cast<MemRefType>(bytes.getType()).getMemorySpace());
  return memref::ViewOp::create(e, type, bytes, e.index(offset),
                                size.getValue());
}

Expr Array::operator[](const Expr &index) const {
  Value view = getView();
  return {*emitter,
          memref::LoadOp::create(*emitter, view, emitter->index(index))};
}

Expr Array::loadIndex(const Expr &index) const {
  return (*this)[index].to(emitter->getIndexType());
}

Expr Array::load(const Expr &index) const {
  return emitter->loadLanes(getView(), index, /*mask=*/{});
}

Expr Array::load(const Expr &index, int64_t count) const {
  Emitter &e = *emitter;
  auto type = VectorType::get(count, element);
  Value view = getView();
  return {e,
          vector::LoadOp::create(e, type, view, e.index(index),
                                 /*nontemporal=*/false, e.getAlignment(type))};
}

void Array::store(const Expr &index, const Expr &value) const {
  Emitter &e = *emitter;
  Value view = getView();
  Value position = e.index(index);
  auto type = dyn_cast_if_present<VectorType>(
      value.isLiteral() ? Type() : value.getType());
  if (!type)
    memref::StoreOp::create(e, value.materialize(e, element), view, position);
  else if (type == e.getLanesType(element))
    e.storeLanes(view, Expr(e, position), /*mask=*/{}, value.getValue());
  else
    vector::StoreOp::create(e, value.getValue(), view, position,
                            /*nontemporal=*/false, e.getAlignment(type));
}

Expr Array::loadIf(const Expr &mask, const Expr &index) const {
  return emitter->loadLanes(getView(), index, mask.getValue());
}

void Array::storeIf(const Expr &mask, const Expr &index,
                    const Expr &value) const {
  emitter->storeLanes(getView(), index, mask.getValue(), value.getValue());
}

Expr Array::loadWithin(int64_t size, const Expr &index) const {
  if (size % emitter->lanes == 0)
    return load(index);
  return loadIf(emitter->lanesBefore(index, size), index);
}

void Array::storeWithin(int64_t size, const Expr &index,
                        const Expr &value) const {
  if (size % emitter->lanes == 0)
    store(index, value);
  else
    storeIf(emitter->lanesBefore(index, size), index, value);
}

Value Array::getPointer(unsigned addressSpace) const {
  Emitter &e = *emitter;
  Expr base(e, memref::ExtractAlignedPointerAsIndexOp::create(e, bytes));
  return LLVM::IntToPtrOp::create(
      e, e.getType<LLVM::LLVMPointerType>(addressSpace),
      (base + offset).to(e.getI64Type()).getValue());
}

void Array::prefetch(const Expr &index) const {
  Value view = getView();
  memref::PrefetchOp::create(*emitter, view, emitter->index(index),
                             /*isWrite=*/false, /*localityHint=*/3,
                             /*isDataCache=*/true);
}
