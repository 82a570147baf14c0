//===- MachineCode.cpp - From the LLVM dialect to a library ---------------===//

#include "MachineCode.h"

#include "lld/Common/Driver.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

#include <mutex>

LLD_HAS_DRIVER(elf)

using namespace mlir;
using namespace mlir::rptq;

static Expected<std::unique_ptr<llvm::TargetMachine>>
createMachine(const CPUTarget &target) {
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

  // The baseline of the architecture, and only the extensions that the runtime
  // will check for.
  std::string features = llvm::join(
      llvm::map_range(llvm::drop_begin(target.features),
                      [](const std::string &name) { return "+" + name; }),
      ",");
  return std::unique_ptr<llvm::TargetMachine>(backEnd->createTargetMachine(
      triple, triple.isX86() ? "x86-64" : "generic", features, {},
      llvm::Reloc::PIC_, std::nullopt, llvm::CodeGenOptLevel::Aggressive));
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

Expected<std::string>
rptq::emitMachineCode(ModuleOp module, const CPUTarget &target, Emit form) {
  auto machine = createMachine(target);
  if (!machine)
    return machine.takeError();

  registerBuiltinDialectTranslation(*module.getContext());
  registerLLVMDialectTranslation(*module.getContext());
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> code;
  if (Error error = captureDiagnostics(module.getContext(), [&] {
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
    return makeError("LLVM cannot emit code for {0}", target.name);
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
