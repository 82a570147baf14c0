//===- QuantizeCheckpoint.cpp - A checkpoint to a folder ------------------===//

#include "rptq/Workflow/QuantizeCheckpoint.h"

#include "SelfCalibration.h"
#include "rptq/Import/Import.h"
#include "rptq/Quantize/Estimate.h"
#include "rptq/Quantize/Journal.h"
#include "rptq/Support/Resources.h"
#include "llvm/Support/xxhash.h"

#include <sys/stat.h>

using namespace mlir;
using namespace mlir::rptq;

static constexpr int64_t kMostSamples = 4096;

/// All that the result depends on.
static std::string getJobKey(const Path &checkpoint,
                             const QuantizeOptions &options) {
  Json key = {RPTQ_VERSION, options.scheme, options.recipe, options.samples,
              options.seed};
  for (const Tokens &text : options.texts)
    key.push_back(
        llvm::xxh3_64bits(StringRef(reinterpret_cast<const char *>(text.data()),
                                    text.size() * sizeof(int32_t))));
  // Unlike the time of modification, the time of change cannot be set back.
  std::map<std::string, std::array<int64_t, 3>> files;
  for (const auto &entry : std::filesystem::directory_iterator(checkpoint)) {
    struct stat status = {};
    if (stat(entry.path().c_str(), &status) == 0 && S_ISREG(status.st_mode))
      files[entry.path().filename()] = {status.st_size, status.st_ctim.tv_sec,
                                        status.st_ctim.tv_nsec};
  }
  key.push_back(files);
  return key.dump(-1, ' ', false, Json::error_handler_t::replace);
}

static std::string showBytes(double bytes) {
  return bytes < 1e9 ? llvm::formatv("{0:F0} MB", std::ceil(bytes / 1e6))
                     : llvm::formatv("{0:F1} GB", bytes / 1e9);
}

static Error checkResources(const Estimate &estimate, const Journal &journal,
                            const QuantizeOptions &options) {
  if (auto available = static_cast<double>(getAvailableMemory());
      estimate.memory > available)
    return makeError("quantizing needs about {0} of memory, but {1} is "
                     "available; fewer --samples need less",
                     showBytes(estimate.memory), showBytes(available));
  // What the journal holds already is part of the estimate.
  std::error_code code;
  auto free = static_cast<double>(
      std::filesystem::space(journal.folder, code).available);
  for (const auto &entry : std::filesystem::directory_iterator(journal.folder))
    free +=
        entry.is_regular_file() ? static_cast<double>(entry.file_size()) : 0;
  if (estimate.disk > free)
    return makeError(
        "quantizing needs about {0} of disk in {1}, but {2} is free",
        showBytes(estimate.disk), journal.folder.parent_path().string(),
        showBytes(free));
  if (!options.notify)
    return Error::success();
  options.notify(
      llvm::formatv(
          "quantizing needs about {0} of memory, {1} of disk and {2:F0} min",
          showBytes(estimate.memory), showBytes(estimate.disk),
          std::ceil(estimate.seconds / 60))
          .str()
          .c_str());
  if (!journal.state.is_null())
    options.notify(("resuming from " + journal.folder.string()).c_str());
  return Error::success();
}

/// Text that the model wrote is kept in the journal, a sample to a row.
static Expected<std::vector<Tokens>>
getOwnSamples(const Model &model, const ModelSignature &signature,
              const QuantizeOptions &options, Journal &journal) {
  constexpr const char *kName = "calibration";
  if (!journal.results.contains(kName)) {
    Expected<Matrix> written =
        writeOwnSamples(model, signature, options, journal.folder);
    if (!written)
      return written.takeError();
    if (Error error = journal.commit(
            {{kName,
              LazyTensor::of({written->rows(), written->columns()}, *written)}},
            {}, Json::object()))
      return error;
  }
  Matrix rows = journal.results.at(kName).loadFloats();
  std::vector<Tokens> samples(rows.rows());
  for (auto [index, sample] : llvm::enumerate(samples))
    llvm::append_range(sample, rows.row(index));
  return samples;
}

Error rptq::quantizeCheckpoint(const Path &checkpoint, const Path &output,
                               const QuantizeOptions &options) {
  Expected<Scheme> scheme = Scheme::get(options.scheme);
  if (!scheme)
    return scheme.takeError();
  Expected<Recipe> recipe = Recipe::get(options.recipe);
  if (!recipe)
    return recipe.takeError();
  if (options.samples < 1 || options.samples > kMostSamples)
    return makeError("cannot calibrate on {0} samples; take from 1 to {1}",
                     options.samples, kMostSamples);
  if (Error error = Model::checkFolder(output))
    return error;

  MLIRContext context(MLIRContext::Threading::DISABLED);
  Expected<Model> model = importCheckpoint(checkpoint, &context);
  if (!model)
    return model.takeError();
  ModelSignature signature = *ModelSignature::get(*model->module);
  std::vector<Tokens> samples;
  if (Error error = options.texts.empty()
                        ? checkWritesOwnSamples(signature)
                        : drawSamples(signature, options.texts, options.samples,
                                      options.seed)
                              .moveInto(samples))
    return error;

  std::unique_ptr<Journal> journal;
  if (Error error = Journal::open(output, getJobKey(checkpoint, options))
                        .moveInto(journal))
    return error;
  int64_t tokens = options.samples * getSampleLength(signature);
  if (Error error =
          checkResources(Estimate::get(signature, *scheme, *recipe, tokens),
                         *journal, options))
    return error;
  if (Error error = model->verify().takeError())
    return error;

  if (options.texts.empty())
    if (Error error = getOwnSamples(*model, signature, options, *journal)
                          .moveInto(samples))
      return error;
  Expected<Model> quantized =
      quantize(*model, *scheme, *recipe, samples, options.seed,
               options.progress, journal.get());
  if (!quantized)
    return quantized.takeError();
  if (Error error = quantized->writeFolder(output, journal->folder))
    return error;
  journal->finish();
  return Error::success();
}

Error rptq::quantizeShapes(const Path &config, const Path &output,
                           StringRef schemeName) {
  Expected<Scheme> scheme = Scheme::get(schemeName);
  if (!scheme)
    return scheme.takeError();
  MLIRContext context(MLIRContext::Threading::DISABLED);
  Expected<Model> model = importCheckpoint(config, &context);
  if (!model)
    return model.takeError();
  Expected<Model> quantized =
      quantize(*model, *scheme, Recipe::getPlain(), {}, /*seed=*/0);
  if (!quantized)
    return quantized.takeError();
  quantized->weights.clear();
  return quantized->writeFile(output);
}
