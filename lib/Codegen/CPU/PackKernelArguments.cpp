//===- PackKernelArguments.cpp - The runtime's calling convention ---------===//

#include "mlir/Conversion/LLVMCommon/MemRefBuilder.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "rptq/Codegen/CPU/Passes.h"

namespace mlir::rptq {
#define GEN_PASS_DEF_PACKKERNELARGUMENTSPASS
#include "rptq/Codegen/CPU/Passes.h.inc"
} // namespace mlir::rptq

using namespace mlir;
using namespace mlir::rptq;

/// The first row, the end row and the part.
static constexpr unsigned kTaskArguments = 3;

/// A memref of `type` at `pointer`. Its size is never checked, so it is given
/// the largest.
static Value wrapPointer(ImplicitLocOpBuilder &b, Value pointer, Type type) {
  LLVMTypeConverter converter(b.getContext());
  Location loc = b.getLoc();
  auto descriptor =
      MemRefDescriptor::poison(b, loc, converter.convertType(type));
  descriptor.setAllocatedPtr(b, loc, pointer);
  descriptor.setAlignedPtr(b, loc, pointer);
  descriptor.setConstantOffset(b, loc, 0);
  descriptor.setConstantSize(b, loc, 0, std::numeric_limits<int64_t>::max());
  descriptor.setConstantStride(b, loc, 0, 1);
  return UnrealizedConversionCastOp::create(b, type, Value(descriptor))
      .getResult(0);
}

static void packArguments(func::FuncOp kernel) {
  Block &body = kernel.front();
  auto b = ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), &body);
  auto pointerType = b.getType<LLVM::LLVMPointerType>();
  SmallVector<Value> memrefs(body.getArguments().drop_back(kTaskArguments));
  Value array = body.insertArgument(memrefs.size(), pointerType, b.getLoc());
  Value scratch = body.addArgument(pointerType, b.getLoc());

  for (auto [index, memref] : llvm::enumerate(memrefs)) {
    Value pointer = scratch;
    if (memref != memrefs.back())
      pointer = LLVM::LoadOp::create(
          b, pointerType,
          LLVM::GEPOp::create(
              b, pointerType, pointerType, array,
              ArrayRef<LLVM::GEPArg>(static_cast<int32_t>(index))));
    memref.replaceAllUsesWith(wrapPointer(b, pointer, memref.getType()));
  }
  body.eraseArguments(0, memrefs.size());
  kernel.setType(b.getFunctionType(body.getArgumentTypes(), {}));
  kernel.setArgAttr(body.getNumArguments() - 1,
                    LLVM::LLVMDialect::getNoAliasAttrName(), b.getUnitAttr());
}

static bool isKernel(func::FuncOp function) {
  ArrayRef<Type> types = function.getArgumentTypes();
  auto isBytes = [](Type type) {
    return type == MemRefType::get(ShapedType::kDynamic,
                                   IntegerType::get(type.getContext(), 8));
  };
  return !function.isExternal() && function.getNumResults() == 0 &&
         types.size() > kTaskArguments &&
         llvm::all_of(types.drop_back(kTaskArguments), isBytes);
}

namespace {
struct PackKernelArgumentsPass
    : rptq::impl::PackKernelArgumentsPassBase<PackKernelArgumentsPass> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (isKernel(function))
        packArguments(function);
  }
};
} // namespace
