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
  Json key = {RPTQ_VERSION,     options.scheme,   options.recipe,
              options.clusters, options.reorders, options.samples,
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
  std::vector<Tokens> samples(options.samples);
  if (journal.results.contains(kName)) {
    Matrix rows = journal.results.at(kName).loadFloats();
    for (auto [index, sample] : llvm::enumerate(samples))
      llvm::append_range(sample, rows.row(index));
    return samples;
  }

  if (Error error = writeOwnSamples(model, signature, options, journal.folder)
                        .moveInto(samples))
    return error;
  Matrix rows(options.samples, getSampleLength(signature));
  for (auto [index, sample] : llvm::enumerate(samples))
    llvm::copy(sample, rows.row(index).begin());
  if (Error error = journal.commit({{kName, LazyTensor::of(std::move(rows))}},
                                   {}, Json::object()))
    return error;
  return samples;
}

namespace {
/// A float model, and what is to be made of it.
struct Job {
  static Expected<Job> get(const Path &checkpoint,
                           const QuantizeOptions &options,
                           MLIRContext *context) {
    Job job;
    if (Error error = Scheme::get(options.scheme).moveInto(job.scheme))
      return error;
    if (Error error =
            Recipe::get(options.recipe, options.clusters, options.reorders)
                .moveInto(job.recipe))
      return error;
    if (Error error = importCheckpoint(checkpoint, context).moveInto(job.model))
      return error;
    job.signature = *ModelSignature::get(*job.model.module);
    if (Error error = job.scheme.check(job.signature))
      return error;
    return job;
  }

  Scheme scheme;
  Recipe recipe;
  Model model;
  ModelSignature signature;
};
} // namespace

Error rptq::quantizeCheckpoint(const Path &checkpoint, const Path &output,
                               const QuantizeOptions &options) {
  if (options.samples < 1 || options.samples > kMostSamples)
    return makeError("cannot calibrate on {0} samples; take from 1 to {1}",
                     options.samples, kMostSamples);
  if (Error error = Model::checkFolder(output))
    return error;

  MLIRContext context(MLIRContext::Threading::DISABLED);
  Expected<Job> job = Job::get(checkpoint, options, &context);
  if (!job)
    return job.takeError();
  const auto &[scheme, recipe, model, signature] = *job;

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
  if (Error error = checkResources(
          Estimate::get(signature, scheme, recipe, tokens), *journal, options))
    return error;
  if (Error error = model.verify().takeError())
    return error;

  if (options.texts.empty())
    if (Error error = getOwnSamples(model, signature, options, *journal)
                          .moveInto(samples))
      return error;
  Expected<Model> quantized =
      quantize(model, scheme, recipe, samples, options.seed, options.progress,
               journal.get());
  if (!quantized)
    return quantized.takeError();
  if (Error error = quantized->writeFolder(output, journal->folder))
    return error;
  journal->finish();
  return Error::success();
}

Expected<Model> rptq::quantizeShapes(const Path &config,
                                     const QuantizeOptions &options,
                                     MLIRContext *context) {
  Expected<Job> job = Job::get(config, options, context);
  if (!job)
    return job.takeError();
  job->model.weights.clear();
  Expected<Model> quantized =
      quantize(job->model, job->scheme, job->recipe, {}, /*seed=*/0);
  if (quantized)
    quantized->weights.clear();
  return quantized;
}
