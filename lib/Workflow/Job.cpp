//===- Job.cpp - A float model, and what is to be made of it --------------===//

#include "Job.h"

#include "rptq/Import/Import.h"

#include <random>

using namespace mlir;
using namespace mlir::rptq;

static Expected<Tokens> readBeginning(const Path &checkpoint) {
  Tokens start;
  if (!isCheckpoint(checkpoint))
    return start;
  if (Error error = readJson(checkpoint / "config.json", [&](const Json &json) {
        if (Json token = json.value("bos_token_id", Json()); token.is_number())
          start.push_back(token);
        return Error::success();
      }))
    return error;
  return start;
}

/// Tokens that the model lacks are dropped, since a tokenizer may have more.
static void completePrompts(QuantizeOptions &options, int64_t vocabularySize) {
  auto isUnknown = [&](int32_t token) {
    return token < 0 || token >= vocabularySize;
  };
  Tokens start = options.start.value_or(Tokens());
  llvm::erase_if(start, isUnknown);
  options.start = start;
  for (Tokens &prompt : options.prompts)
    llvm::erase_if(prompt, isUnknown);
  llvm::erase_if(options.prompts, std::mem_fn(&Tokens::empty));
  if (!options.prompts.empty())
    return;

  constexpr size_t kRandomPrompts = 1024;
  // The same in every run, so that the checks of two runs compare.
  std::mt19937_64 random; // NOLINT(bugprone-random-generator-seed)
  options.prompts.assign(kRandomPrompts, start);
  for (Tokens &prompt : options.prompts)
    prompt.push_back(static_cast<int32_t>(random() % vocabularySize));
}

Expected<Job> Job::get(const Path &checkpoint, const QuantizeOptions &options,
                       MLIRContext *context) {
  Job job = {options};
  if (Error error = Scheme::get(options.scheme).moveInto(job.scheme))
    return error;
  if (Error error =
          Recipe::get(options.recipe, options.clusters, options.reorders)
              .moveInto(job.recipe))
    return error;
  if (!job.recipe.calibrates && !options.texts.empty())
    return makeError("the '{0}' recipe takes no calibration text",
                     options.recipe);
  if (Error error = importCheckpoint(checkpoint, context).moveInto(job.model))
    return error;
  job.signature = *ModelSignature::get(*job.model.module);
  if (Error error = job.scheme.check(job.signature))
    return error;

  if (!options.start)
    if (Error error = readBeginning(checkpoint).moveInto(job.options.start))
      return error;
  completePrompts(job.options, job.signature.vocabularySize);
  // Not the whole path, since a quantized folder is meant to be shared.
  if (options.source.name.empty())
    job.options.source.name = resolvePath(checkpoint).filename();
  return job;
}

Expected<Model> Job::roundPlainly(const Scheme &widths,
                                  const Journal &parent) const {
  Expected<std::unique_ptr<Journal>> journal =
      Journal::open(parent.folder / "plain", widths.text);
  if (!journal)
    return journal.takeError();
  Expected<Model> plain =
      quantize(model, widths, Recipe::getPlain(), {},
               /*seed=*/0, options.progress, journal->get());
  // Its files are mapped, and so outlast their folder.
  (*journal)->finish();
  return plain;
}
