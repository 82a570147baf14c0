//===- MachineCode.cpp - From the LLVM dialect to a library ---------------===//

#include "MachineCode.h"

#include "lld/Common/Driver.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

#include <mutex>

LLD_HAS_DRIVER(elf)

using namespace mlir;
using namespace mlir::rptq;

static Expected<std::unique_ptr<llvm::TargetMachine>>
createMachine(const Machine &target) {
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::InitializeAllTargetInfos();
    llvm::InitializeAllTargets();
    llvm::InitializeAllTargetMCs();
    llvm::InitializeAllAsmPrinters();
  });
  llvm::Triple triple(target.triple);
  std::string message;
  const llvm::Target *backEnd =
      llvm::TargetRegistry::lookupTarget(triple, message);
  if (!backEnd)
    return makeError("{0}", message);

  return std::unique_ptr<llvm::TargetMachine>(backEnd->createTargetMachine(
      triple, target.processor, target.features, {}, llvm::Reloc::PIC_,
      std::nullopt, llvm::CodeGenOptLevel::Aggressive));
}

static void optimize(llvm::Module &module, llvm::TargetMachine &machine) {
  // Kernels are in vectors already, and their scalar loops are meant.
  llvm::PipelineTuningOptions tuning;
  tuning.LoopVectorization = false;
  tuning.SLPVectorization = false;
  llvm::PassBuilder builder(&machine, tuning);
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);
  builder.buildPerModuleDefaultPipeline(llvm::OptimizationLevel::O2)
      .run(module, modules);
}

Expected<std::string> rptq::emitMachineCode(Operation *module,
                                            const Machine &target, Emit form) {
  auto machine = createMachine(target);
  if (!machine)
    return machine.takeError();

  registerBuiltinDialectTranslation(*module->getContext());
  registerLLVMDialectTranslation(*module->getContext());
  registerGPUDialectTranslation(*module->getContext());
  registerNVVMDialectTranslation(*module->getContext());
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> code;
  if (Error error = captureDiagnostics(module->getContext(), [&] {
        code = translateModuleToLLVMIR(module, context, "kernels");
        return success(code != nullptr);
      }))
    return error;
  code->setTargetTriple((*machine)->getTargetTriple());
  code->setDataLayout((*machine)->createDataLayout());
  for (llvm::Function &function : *code)
    if (!function.isDeclaration())
      function.addFnAttr("tune-cpu", target.tuning);
  optimize(*code, **machine);

  SmallString<0> bytes;
  llvm::raw_svector_ostream os(bytes);
  if (form == Emit::LLVM) {
    os << *code;
    return std::string(bytes);
  }
  llvm::legacy::PassManager passes;
  if ((*machine)->addPassesToEmitFile(passes, os, nullptr,
                                      form == Emit::Assembly
                                          ? llvm::CodeGenFileType::AssemblyFile
                                          : llvm::CodeGenFileType::ObjectFile))
    return makeError("LLVM cannot emit code for {0}", target.triple);
  passes.run(*code);
  return std::string(bytes);
}

Error rptq::linkLibrary(StringRef object, const Path &library) {
  Path objectFile = Path(library).replace_extension(".o");
  llvm::FileRemover remover(objectFile.string());
  if (Error error =
          writeFile(objectFile, [&](raw_ostream &os) { os << object; }))
    return error;

  // lld keeps its state in globals.
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  std::string message;
  llvm::raw_string_ostream os(message);
  std::array arguments = {"ld.lld", "-shared", objectFile.c_str(), "-o",
                          library.c_str()};
  if (lld::lldMain(arguments, os, os, {{lld::Gnu, &lld::elf::link}}).retCode)
    return makeError("cannot link the kernels: {0}",
                     StringRef(message).rtrim());
  return Error::success();
}

std::optional<std::string> rptq::findPtxas() {
  llvm::ErrorOr<std::string> path = llvm::sys::findProgramByName("ptxas");
  return path ? std::optional(*path) : std::nullopt;
}

Expected<std::string> rptq::assemble(StringRef ptx, StringRef target) {
  std::optional<std::string> ptxas = findPtxas();
  if (!ptxas)
    return makeError("a cubin needs ptxas, which is not on the path");
  std::string cubin;
  if (Error error = inTemporaryFolder([&](const Path &folder) -> Error {
        std::string input = folder / "kernels.ptx";
        std::string output = folder / "kernels.cubin";
        std::string log = folder / "log";
        if (Error error = writeFile(input, [&](raw_ostream &os) { os << ptx; }))
          return error;
        int status = llvm::sys::ExecuteAndWait(
            *ptxas, {*ptxas, "--gpu-name", target, input, "-o", output},
            std::nullopt, {"", StringRef(log), StringRef(log)});
        auto file = readFile(status == 0 ? output : log);
        if (!file)
          return file.takeError();
        if (status != 0)
          return makeError("ptxas failed: {0}", (*file)->getBuffer().rtrim());
        cubin = (*file)->getBuffer();
        return Error::success();
      }))
    return error;
  return cubin;
}
