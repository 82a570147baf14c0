//===- Error.cpp - Errors as messages for the user ------------------------===//

#include "rptq/Support/Error.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Diagnostics.h"

using namespace mlir;
using namespace mlir::rptq;

static void print(const Diagnostic &diagnostic, StringRef kind,
                  raw_ostream &os) {
  Location location = diagnostic.getLocation();
  if (auto file = location->findInstanceOf<FileLineColLoc>())
    os << file.getFilename().getValue() << ':' << file.getLine() << ':'
       << file.getColumn() << ": ";
  else if (auto name = location->findInstanceOf<NameLoc>())
    os << name.getName().getValue() << ": ";
  os << kind << diagnostic << '\n';
  for (const Diagnostic &note : diagnostic.getNotes())
    print(note, "note: ", os);
}

Error rptq::captureDiagnostics(MLIRContext *context,
                               function_ref<LogicalResult()> action) {
  std::string errors;
  llvm::raw_string_ostream os(errors);
  context->printOpOnDiagnostic(false);
  ScopedDiagnosticHandler handler(context, [&](Diagnostic &diagnostic) {
    if (diagnostic.getSeverity() == DiagnosticSeverity::Error)
      print(diagnostic, "", os);
    else
      print(diagnostic, "remark: ", llvm::errs());
  });
  if (succeeded(action()))
    return Error::success();
  return llvm::createStringError(StringRef(errors).rtrim());
}
