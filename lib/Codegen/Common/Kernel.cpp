//===- Kernel.cpp - Code that layers can share ----------------------------===//

#include "rptq/Codegen/Common/Kernel.h"

using namespace mlir;
using namespace mlir::rptq;

Frame::Frame(Emitter &e, Block &body, ArrayRef<std::string> names,
             Value scratch, Interval rows, Expr part)
    : e(e), rows(rows), part(part), scratch(e, scratch) {
  for (auto [name, argument] : llvm::zip(names, body.getArguments())) {
    argument.setLoc(NameLoc::get(e.getStringAttr(name)));
    arguments[name] = Array(e, argument);
  }
}

Rows Frame::getRows(StringRef name, const RowLayout &layout) const {
  return {e, layout, (*this)[name], (*this)[name + "_clusters"]};
}

Array Frame::allocate(Type element, int64_t count) {
  constexpr int64_t kAlignment = 64;
  Array result = (scratch + scratchBytes).as(element);
  int64_t bytes = count * element.getIntOrFloatBitWidth() / 8;
  scratchBytes += llvm::divideCeilSigned(bytes, kAlignment) * kAlignment;
  return result;
}
