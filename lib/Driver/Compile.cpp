//===- Compile.cpp - A model to a compiled folder -------------------------===//

#include "rptq/Driver/Compile.h"

#include "Toolchain.h"
#include "Trust.h"
#include "mlir/IR/Verifier.h"
#include "rptq/Dialect/RPTQ/Transforms/Passes.h"
#include "rptq/Driver/Pipelines.h"
#include "rptq/Runtime/ManifestJson.h"
#include "rptq/Support/Folders.h"
#include "rptq/Support/Json.h"

using namespace mlir;
using namespace mlir::rptq;

Error rptq::runPipeline(ModuleOp module,
                        function_ref<void(OpPassManager &)> build) {
  PassManager pm(module.getContext());
  build(pm);
  return captureDiagnostics(module.getContext(),
                            [&] { return pm.run(module); });
}

/// Verifying after each of these passes would take a third of their time.
static Error lowerKernels(ModuleOp kernels, const Toolchain &toolchain) {
  PassManager pm(kernels.getContext());
  pm.enableVerifier(false);
  toolchain.addLoweringPasses(pm);
  return captureDiagnostics(kernels.getContext(), [&] {
    return failed(pm.run(kernels)) ? failure() : verify(kernels);
  });
}

static Error writeModule(ModuleOp module, const Toolchain &toolchain, Emit form,
                         const Path &output) {
  if (form == Emit::Fused || form == Emit::MLIR || form == Emit::Lowered)
    return writeFile(output, [&](raw_ostream &os) {
      module.print(os, OpPrintingFlags().printNameLocAsPrefix());
    });
  Expected<std::string> bytes = toolchain.emit(module, form);
  if (!bytes)
    return bytes.takeError();
  return writeFile(output, [&](raw_ostream &os) { os << *bytes; });
}

static Json toJson(const rptq_runtime::Manifest &manifest) {
  Json json = manifest;
  json["format"] = rptq_runtime::kCompiledFormat;
  // These turn the manifest's sizes into those of a run.
  json["pageTokens"] = rptq_runtime::kPageTokens;
  json["stepRows"] = rptq_runtime::kMaxStepRows;
  json["hugePage"] = rptq_runtime::kHugePage;
  return json;
}

static Error fillFolder(const Path &folder, const Model &model,
                        ModuleOp kernels, const Toolchain &toolchain,
                        const CompileOptions &options) {
  Program program = toolchain.plan(*model.module);
  program.manifest.hasWeights = options.withWeights;
  if (Error error = toolchain.writeCode(kernels, folder, program.manifest))
    return error;
  Progress progress(options.progress, "packing",
                    static_cast<double>(program.manifest.tableBytes +
                                        program.manifest.weightBytes));
  auto writeConstants = [&](Space space, const char *name) {
    Error stopped = Error::success();
    Error written = writeFile(folder / name, [&](raw_ostream &os) {
      stopped = llvm::joinErrors(
          std::move(stopped),
          program.writeConstants(space, model.weights, os, progress));
    });
    return llvm::joinErrors(std::move(stopped), std::move(written));
  };
  if (Error error = writeConstants(Space::Tables, rptq_runtime::kTablesFile))
    return error;
  if (options.withWeights) {
    if (Error error =
            writeConstants(Space::Weights, rptq_runtime::kWeightsFile))
      return error;
    if (Error error = checksumFile(folder / rptq_runtime::kWeightsFile)
                          .moveInto(program.manifest.weightChecksum))
      return error;
  }

  if (Error error = model.finishFolder(
          folder, toJson(program.manifest), [&](Json &whole) {
            whole["checksum"] = rptq_runtime::getChecksum(whole, folder);
          }))
    return error;
  // The folder is good for other programs even if the store cannot be written.
  if (options.recordsTrust)
    if (Error error = recordTrust(folder, program.manifest))
      llvm::errs() << "note: the result is not recorded as trusted: "
                   << llvm::toString(std::move(error)) << '\n';
  return Error::success();
}

Error rptq::compile(Model model, const Path &output,
                    const CompileOptions &options) {
  Expected<std::unique_ptr<Toolchain>> toolchain =
      Toolchain::get(options.target);
  if (!toolchain)
    return toolchain.takeError();
  if (Error error = model.getSignature().takeError())
    return error;
  if (Error error = runPipeline(*model.module, [&](OpPassManager &pm) {
        if (options.dequantizesFirst)
          pm.addNestedPass<func::FuncOp>(createDequantizeFirstPass());
        buildFusePipeline(pm);
      }))
    return error;

  if (options.form == Emit::Fused)
    return writeModule(*model.module, **toolchain, options.form, output);

  OwningOpRef<ModuleOp> kernels = model.module->clone();
  if (Error error = runPipeline(*kernels, [&](OpPassManager &pm) {
        (*toolchain)->addKernelPasses(pm);
      }))
    return error;
  if (options.form != Emit::MLIR && options.form != Emit::Manifest)
    if (Error error = lowerKernels(*kernels, **toolchain))
      return error;
  if (options.form == Emit::Manifest)
    return writeFile(output, [&](raw_ostream &os) {
      Program program = (*toolchain)->plan(*model.module);
      os << model.describe(toJson(program.manifest)).dump() << '\n';
    });
  if (options.form != Emit::Folder)
    return writeModule(*kernels, **toolchain, options.form, output);

  if (options.withWeights)
    if (Error error =
            verifyWeights(*model.module, model.weights, options.progress))
      return error;
  return writeFolder(
      output, rptq_runtime::kCompiledFormat, [&](const Path &folder) {
        return fillFolder(folder, model, *kernels, **toolchain, options);
      });
}
