//===- Compile.cpp - A model to a compiled folder -------------------------===//

#include "rptq/Driver/Compile.h"

#include "MachineCode.h"
#include "rptq/Codegen/CPU/Passes.h"
#include "rptq/Codegen/Common/Program.h"
#include "rptq/Driver/Pipelines.h"
#include "rptq/Runtime/ManifestJson.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace mlir::rptq;

static Error runPipeline(ModuleOp module,
                         function_ref<void(OpPassManager &)> build) {
  PassManager pm(module.getContext());
  build(pm);
  return captureDiagnostics(module.getContext(),
                            [&] { return pm.run(module); });
}

static Expected<std::string> emitKernels(ModuleOp fused,
                                         const CPUTarget &target, Emit form) {
  OwningOpRef<ModuleOp> module = fused.clone();
  if (Error error = runPipeline(*module, [&](OpPassManager &pm) {
        buildCPUKernelsPipeline(pm, target.name);
        if (form != Emit::MLIR)
          buildCPUToLLVMPipeline(pm);
      }))
    return error;
  if (form != Emit::MLIR)
    return emitMachineCode(*module, target, form);
  std::string text;
  llvm::raw_string_ostream os(text);
  module->print(os, OpPrintingFlags().printNameLocAsPrefix());
  return text;
}

static Error fillFolder(const Path &folder, const Model &model,
                        const CPUTarget &target) {
  Expected<std::string> object =
      emitKernels(*model.module, target, Emit::Folder);
  if (!object)
    return object.takeError();
  // Emitting the kernels planned this already, so it cannot fail.
  Program program = *planCPUProgram(*model.module, target);
  Manifest &manifest = program.manifest;
  manifest.target = target.name;
  manifest.features = target.features;
  // dlopen() knows libraries by path, so other code must have another name, or
  // a process that has the old model open would get that again.
  manifest.code =
      llvm::formatv("kernels-{0:x-16}.so", llvm::xxh3_64bits(*object));

  if (Error error = linkLibrary(*object, folder / manifest.code))
    return error;
  if (Error error = writeFile(
          folder / rptq_runtime::kConstantsFile,
          [&](raw_ostream &os) { program.writeConstants(model.weights, os); }))
    return error;
  nlohmann::json json = manifest;
  json["format"] = rptq_runtime::kCompiledFormat;
  json["version"] = rptq_runtime::kCompiledVersion;
  return model.finishFolder(folder, std::move(json));
}

Error rptq::compile(Model model, StringRef targetName, const Path &output,
                    Emit form) {
  Expected<CPUTarget> target = CPUTarget::get(targetName);
  if (!target)
    return target.takeError();
  if (Error error = captureDiagnostics(model.module->getContext(), [&] {
        return LogicalResult(ModelSignature::get(*model.module));
      }))
    return error;
  if (Error error = runPipeline(*model.module, buildFusePipeline))
    return error;

  if (form != Emit::Folder) {
    Expected<std::string> text = emitKernels(*model.module, *target, form);
    if (!text)
      return text.takeError();
    return writeFile(output, [&](raw_ostream &os) { os << *text; });
  }
  if (Error error = verifyWeights(*model.module, model.weights))
    return error;
  return writeFolder(
      output, rptq_runtime::kCompiledFormat,
      [&](const Path &folder) { return fillFolder(folder, model, *target); });
}
