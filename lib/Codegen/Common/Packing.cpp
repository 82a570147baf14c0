//===- Packing.cpp - Narrow codes in 32-bit words -------------------------===//

#include "rptq/Codegen/Common/Packing.h"

using namespace mlir;
using namespace mlir::rptq;

static Expr toWord(const Expr &value) {
  if (std::optional<int64_t> number = value.getIntegerLiteral())
    return static_cast<int32_t>(*number);
  return value.to(value.getBuilder().getI32Type());
}

namespace {
/// Where an operand lies. Its low bits are `shift` up in one word, and any that
/// do not fit there are `highShift` down in the next.
struct Place {
  Place(const Packing &packing, const Expr &index) {
    int64_t field = packing.getFieldBits();
    auto all = static_cast<int64_t>(llvm::maxUIntN(packing.bits));
    Expr offset = index * packing.bits % field;
    bool straddles = field % packing.bits != 0;
    Expr low = straddles ? llvm::maxUIntN(field) >> offset & all : all;

    word = packing.getFirstWord(index);
    shift = toWord(offset);
    mask = packing.repeat(low);
    highWord = packing.getWords(index + 1) - 1;
    highShift = toWord((field - offset) % field);
    highMask = packing.repeat(low ^ all);
  }

  bool isWhole() const { return highMask.getIntegerLiteral() == 0; }

  Expr word;
  Expr shift;
  /// Of the operand's bits.
  Expr mask;
  Expr highWord;
  Expr highShift;
  Expr highMask;
};
} // namespace

Expr Packing::repeat(const Expr &value) const {
  return toWord(value * (UINT32_MAX / llvm::maxUIntN(getFieldBits())));
}

Expr Packing::read(const Expr &index, function_ref<Expr(Expr)> load) const {
  Place place(*this, index);
  Expr operand = load(place.word);
  if (bits < getFieldBits())
    operand = operand >> place.shift & place.mask;
  if (!place.isWhole())
    operand =
        operand | (load(place.highWord) << place.highShift & place.highMask);
  if (holdsCodes())
    return operand;
  return (operand << (32 - bits)).bitcast(operand.getBuilder().getF32Type());
}

void Packing::write(const Expr &index, const Expr &operand,
                    function_ref<void(Expr, Expr, Expr)> replace) const {
  Place place(*this, index);
  replace(place.word, toWord(place.mask << place.shift),
          (operand & place.mask) << place.shift);
  if (!place.isWhole())
    replace(place.highWord, place.highMask >> place.highShift,
            (operand & place.highMask) >> place.highShift);
}
