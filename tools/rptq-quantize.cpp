//===- rptq-quantize.cpp - Quantize a checkpoint --------------------------===//

#include "Tool.h"
#include "rptq/Workflow/QuantizeCheckpoint.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"

using namespace mlir::rptq;
namespace cl = llvm::cl;

static Expected<Tokens> readTokens(const Path &path) {
  auto file = readFile(path);
  if (!file)
    return file.takeError();
  llvm::SmallVector<llvm::StringRef> words;
  llvm::SplitString((*file)->getBuffer(), words);
  Tokens tokens;
  for (llvm::StringRef word : words)
    if (word.getAsInteger(10, tokens.emplace_back()))
      return makeError("{0}: '{1}' is not a token id", path.string(), word);
  return tokens;
}

static bool printProgress(const char *stage, double done, double secondsLeft) {
  if (secondsLeft >= 0)
    llvm::errs() << llvm::formatv("\r{0}: {1:P0}, {2:F0} s left\x1b[K", stage,
                                  done, secondsLeft);
  return true;
}

static void clearProgress() {
  if (llvm::errs().is_displayed())
    llvm::errs() << "\r\x1b[K";
}

extern "C" int rptq_quantize_main(int argc, char **argv) {
  const QuantizeOptions defaults;
  cl::OptionCategory own("Options");
  cl::opt<std::string> input(
      cl::Positional, cl::Required,
      cl::desc("<checkpoint folder, or config.json for IR with no weights>"),
      cl::cat(own));
  cl::opt<std::string> output("o", cl::Required, cl::desc("Where to write"),
                              cl::value_desc("DIR"), cl::cat(own));
  cl::opt<std::string> scheme(
      "scheme", cl::init(defaults.scheme),
      cl::desc("The bits, as in w4a8, w3a3kv or w4a8,keys=4"), cl::cat(own));
  cl::opt<std::string> recipe(
      "recipe", cl::init(defaults.recipe),
      cl::desc("best, rtn, paper, peg, smoothquant or per-tensor"),
      cl::cat(own));
  cl::opt<std::string> clusters(
      "clusters", cl::desc("For paper and peg: R1 to R5's, as in 32,4,4,32,32"),
      cl::cat(own));
  cl::opt<std::string> reorders(
      "reorder",
      cl::desc("For paper and peg: the sites to reorder, as in 1245, or none"),
      cl::cat(own));
  cl::list<std::string> files(
      "calibration",
      cl::desc("A file of token ids; with none, the model writes its own text"),
      cl::cat(own));
  cl::opt<int64_t> samples(
      "samples",
      cl::desc("How many samples to calibrate on "
               "(default: the recipe's, or what memory allows)"),
      cl::cat(own));
  cl::opt<uint64_t> seed("seed", cl::init(defaults.seed),
                         cl::desc("For samples and k-means"), cl::cat(own));
  llvm::ExitOnError check =
      startTool(argc, argv, "Quantizes a checkpoint\n", own);

  // A copy, since linking resets every option.
  QuantizeOptions options = {.scheme = scheme,
                             .recipe = recipe,
                             .clusters = clusters,
                             .reorders = reorders,
                             .seed = seed};
  if (samples.getNumOccurrences() > 0)
    options.samples = samples;
  if (llvm::sys::fs::is_regular_file(input)) {
    mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
    check(check(quantizeShapes(input.getValue(), options, &context))
              .writeFile(output.getValue()));
    return 0;
  }

  for (const std::string &file : files)
    options.texts.push_back(check(readTokens(file)));
  options.notify = [](const char *line) {
    clearProgress();
    llvm::errs() << line << '\n';
  };
  if (llvm::errs().is_displayed())
    options.progress = printProgress;
  Error error =
      quantizeCheckpoint(input.getValue(), output.getValue(), options);
  clearProgress();
  check(std::move(error));
  return 0;
}
