//===- Packing.h - Narrow codes in 32-bit words ---------------------------===//
//
// The dot instruction takes *operands*: words of `depth` elements, each in a
// *field* of its own. Packed, the same field of consecutive words is one stream
// of bits. With 3 bits in fields of 8, operands a to h fill three words:
//
//   word 0    word 1    word 2
//   ccbbbaaa  feeedddc  hhhgggff      in each of the four fields
//
// So shifts and masks of whole words unpack all of an operand's elements at
// once, and nothing moves between fields or lanes. Weights, keys and values of
// every width are packed this way.
//
//===----------------------------------------------------------------------===//

#ifndef RPTQ_CODEGEN_COMMON_PACKING_H
#define RPTQ_CODEGEN_COMMON_PACKING_H

#include "rptq/Codegen/Common/Emitter.h"

#include <numeric>

namespace mlir::rptq {

struct Packing {
  int64_t getFieldBits() const { return 32 / depth; }
  /// The fewest operands that fill whole words, and those words.
  int64_t getSlices() const {
    return getFieldBits() / std::gcd(getFieldBits(), bits);
  }
  int64_t getSliceWords() const {
    return bits / std::gcd(getFieldBits(), bits);
  }
  bool holdsCodes() const { return bits <= 8; }

  /// The word in which an operand starts, and the words up to the end of one.
  template <typename Index>
  Index getFirstWord(const Index &operand) const {
    return operand * bits / getFieldBits();
  }
  template <typename Index>
  Index getWords(const Index &operands) const {
    return (operands * bits + (getFieldBits() - 1)) / getFieldBits();
  }

  /// An `i32` with `value` in each field.
  Expr repeat(const Expr &value) const;

  /// Operand number `index`, from the words that `load` gives by their number.
  /// Elements of 16 or 32 bits come as the floats that they are.
  Expr read(const Expr &index, function_ref<Expr(Expr word)> load) const;

  /// Passes `replace` the bits of one or two words that `operand` takes as
  /// number `index`. Where all are literals, so are the arguments.
  void write(const Expr &index, const Expr &operand,
             function_ref<void(Expr word, Expr mask, Expr bits)> replace) const;

  bool operator==(const Packing &) const = default;

  /// Of an element: 2 to 8 for a code, 16 for a bfloat16 and 32 for a float.
  int64_t bits = 0;
  int64_t depth = 0;
};

} // namespace mlir::rptq

#endif // RPTQ_CODEGEN_COMMON_PACKING_H
