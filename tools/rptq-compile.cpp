//===- rptq-compile.cpp - Compile RPTQ IR ---------------------------------===//

#include "Tool.h"
#include "rptq/Driver/Compile.h"

using namespace mlir::rptq;
namespace cl = llvm::cl;

extern "C" int rptq_compile_main(int argc, char **argv) {
  cl::OptionCategory own("Options");
  cl::opt<std::string> input(cl::Positional, cl::Required,
                             cl::desc("<DIR or FILE.mlir>"), cl::cat(own));
  cl::opt<std::string> output("o", cl::Required, cl::desc("Where to write"),
                              cl::value_desc("OUT"), cl::cat(own));
  cl::opt<std::string> target(
      "target", cl::init("host"),
      cl::desc("host, x86-64-v3[-vnni], x86-64-v4[-vnni], aarch64[-dotprod], "
               "sm_80, sm_89 or sm_90a"),
      cl::cat(own));
  cl::opt<std::string> weights(
      "weights",
      cl::desc("The safetensors file, if not the one that the IR names"),
      cl::cat(own));
  cl::opt<Emit> form(
      "emit", cl::init(Emit::Folder),
      cl::desc("Stop after a phase, and write its result as one file"),
      cl::values(
          clEnumValN(Emit::Fused, "fused",
                     "The model, with reorders and epilogues fused"),
          clEnumValN(Emit::MLIR, "mlir",
                     "Its kernels, in the vector or gpu dialect"),
          clEnumValN(Emit::Lowered, "lowered", "In the LLVM and NVVM dialects"),
          clEnumValN(Emit::LLVM, "llvm", "As optimized LLVM IR"),
          clEnumValN(Emit::Assembly, "asm", "As assembly"),
          clEnumValN(Emit::Assembly, "ptx", "The same, for a GPU"),
          clEnumValN(Emit::Cubin, "cubin", "Assembled for a GPU"),
          clEnumValN(Emit::Manifest, "manifest",
                     "The launches and sizes, as JSON")),
      cl::cat(own));
  cl::opt<bool> noWeights(
      "no-weights",
      cl::desc("Leave the weights out; bench then uses random ones"),
      cl::cat(own));
  cl::opt<bool> dequantizes(
      "dequantize-first",
      cl::desc("Compute products in floats, not in integers"), cl::cat(own));
  llvm::ExitOnError check =
      startTool(argc, argv, "Compiles a model for the runtime\n", own);

  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  Model model =
      check(Model::read(input.getValue(), &context, weights.getValue()));
  check(compile(std::move(model), output.getValue(),
                {target, form, !noWeights, dequantizes}));
  return 0;
}
