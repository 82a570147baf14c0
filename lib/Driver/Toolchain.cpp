//===- Toolchain.cpp - What the driver needs of each kind of target -------===//

#include "Toolchain.h"

#include "rptq/Codegen/CPU/Passes.h"
#include "rptq/Codegen/CPU/Target.h"
#include "rptq/Codegen/GPU/Passes.h"
#include "rptq/Codegen/GPU/Target.h"
#include "rptq/Driver/Pipelines.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace mlir::rptq;

namespace {
struct CPUToolchain : Toolchain {
  explicit CPUToolchain(CPUTarget target) : target(std::move(target)) {}

  void addKernelPasses(OpPassManager &pm) const override {
    buildCPUKernelsPipeline(pm, target.name);
  }
  void addLoweringPasses(OpPassManager &pm) const override {
    buildCPUToLLVMPipeline(pm);
  }
  Program plan(ModuleOp fused) const override {
    return *planCPUProgram(fused, target);
  }

  Expected<std::string> emit(ModuleOp lowered, Emit form) const override {
    if (form == Emit::Cubin)
      return makeError("a cubin needs a GPU target, not {0}", target.name);
    // The baseline of the architecture, and only the extensions that the
    // runtime will check for.
    auto extensions =
        llvm::map_range(llvm::drop_begin(target.features),
                        [](const std::string &name) { return "+" + name; });
    StringRef baseline =
        target.features.front() == "x86_64" ? "x86-64" : "generic";
    return emitMachineCode(
        lowered,
        {target.triple, baseline, llvm::join(extensions, ","), target.tuning},
        form);
  }

  Error writeCode(ModuleOp lowered, const Path &folder,
                  Manifest &manifest) const override {
    Expected<std::string> object = emit(lowered, Emit::Folder);
    if (!object)
      return object.takeError();
    manifest.target = target.name;
    manifest.features = target.features;
    // With its hash in its name, no manifest can lead to another model's code.
    manifest.code = {
        llvm::formatv("kernels-{0:x-16}.so", llvm::xxh3_64bits(*object))};
    return linkLibrary(*object, folder / manifest.code.front());
  }

  CPUTarget target;
};

struct GPUToolchain : Toolchain {
  explicit GPUToolchain(const GPUTarget &target) : target(target) {}

  void addKernelPasses(OpPassManager &pm) const override {
    buildGPUKernelsPipeline(pm, target.name);
  }
  void addLoweringPasses(OpPassManager &pm) const override {
    buildGPUToNVVMPipeline(pm);
  }
  Program plan(ModuleOp fused) const override {
    return *planGPUProgram(fused, target);
  }

  Expected<std::string> emit(ModuleOp lowered, Emit form) const override {
    // PTX 8.0 is the first with sm_90a, and runs on any driver for CUDA 12.
    Expected<std::string> text = emitMachineCode(
        &lowered.getBody()->front(),
        {"nvptx64-nvidia-cuda", target.name, "+ptx80", target.name},
        form == Emit::LLVM ? Emit::LLVM : Emit::Assembly);
    if (!text || form != Emit::Cubin)
      return text;
    return assemble(*text, target.name);
  }

  Error writeCode(ModuleOp lowered, const Path &folder,
                  Manifest &manifest) const override {
    manifest.target = target.name;
    manifest.capability = target.capability;
    auto add = [&](const char *name, StringRef bytes) {
      manifest.code.emplace_back(name);
      return writeFile(folder / name, [&](raw_ostream &os) { os << bytes; });
    };
    Expected<std::string> ptx = emit(lowered, Emit::Assembly);
    if (!ptx)
      return ptx.takeError();
    if (findPtxas()) {
      Expected<std::string> cubin = assemble(*ptx, target.name);
      if (!cubin)
        return cubin.takeError();
      if (Error error = add("kernels.cubin", *cubin))
        return error;
    } else {
      llvm::errs() << "note: ptxas is not on the path, so the kernels are PTX "
                      "alone, which the CUDA driver assembles on loading\n";
    }
    return add("kernels.ptx", *ptx);
  }

  GPUTarget target;
};
} // namespace

Expected<std::unique_ptr<Toolchain>> Toolchain::get(StringRef target) {
  if (const GPUTarget *gpu = findGPUTarget(target))
    return std::make_unique<GPUToolchain>(*gpu);
  Expected<CPUTarget> cpu = CPUTarget::get(target);
  if (cpu)
    return std::make_unique<CPUToolchain>(std::move(*cpu));
  return makeError(
      "{0}; or for a GPU {1}", llvm::toString(cpu.takeError()),
      llvm::join(llvm::map_range(kGPUTargets, std::mem_fn(&GPUTarget::name)),
                 ", "));
}
