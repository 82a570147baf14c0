//===- Cursor.h - Read little-endian fields from untrusted bytes ----------===//

#ifndef RPTQ_LIB_SUPPORT_CURSOR_H
#define RPTQ_LIB_SUPPORT_CURSOR_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringRef.h"

namespace mlir::rptq {

/// A read past the end gives zeros or nothing, and is remembered.
class Cursor {
public:
  explicit Cursor(StringRef bytes, uint64_t offset = 0) : rest(bytes) {
    take(offset);
  }

  StringRef take(uint64_t size) {
    overran |= size > rest.size();
    StringRef taken = rest.take_front(size);
    rest = rest.drop_front(taken.size());
    return taken;
  }

  /// An unsigned number of up to 8 bytes.
  uint64_t read(size_t size) {
    uint64_t number = 0;
    llvm::copy(take(size), reinterpret_cast<char *>(&number));
    return number;
  }

  StringRef readLine() {
    StringRef line = take(rest.find('\n'));
    take(1);
    return line;
  }

  StringRef rest;
  bool overran = false;
};

} // namespace mlir::rptq

#endif // RPTQ_LIB_SUPPORT_CURSOR_H
