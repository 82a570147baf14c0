//===- QuantizeCheckpoint.cpp - A checkpoint to a folder ------------------===//

#include "rptq/Workflow/QuantizeCheckpoint.h"

#include "ModelCheck.h"
#include "Sampling.h"
#include "rptq/Import/Import.h"
#include "rptq/Quantize/Estimate.h"
#include "rptq/Support/Resources.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace mlir::rptq;

static constexpr int64_t kMostSamples = 4096;
static constexpr int64_t kFewestDefaultSamples = 4;

/// All that the result depends on.
static Expected<std::string> getJobKey(const Job &job, int64_t samples) {
  const QuantizeOptions &options = job.options;
  Json key = {RPTQ_VERSION,     options.scheme,
              options.recipe,   options.clusters,
              options.reorders, samples,
              options.seed,     options.start.value_or(Tokens()),
              options.prompts};
  for (const Tokens &text : options.texts)
    key.push_back(
        llvm::xxh3_64bits(StringRef(reinterpret_cast<const char *>(text.data()),
                                    text.size() * sizeof(int32_t))));
  // The IR has all that the configs say.
  std::string ir;
  llvm::raw_string_ostream os(ir);
  job.model.module.get().print(os);
  key.push_back(llvm::xxh3_64bits(ir));
  for (const Path &file : job.model.weightFiles) {
    Expected<std::string> checksum = checksumFile(file);
    if (!checksum)
      return checksum;
    key.push_back(*checksum);
  }
  return key.dump(-1, ' ', false, Json::error_handler_t::replace);
}

static std::string showBytes(double bytes) {
  return bytes < 1e9 ? llvm::formatv("{0:F0} MB", std::ceil(bytes / 1e6))
                     : llvm::formatv("{0:F1} GB", bytes / 1e9);
}

static Estimate estimate(const Job &job, int64_t samples) {
  return Estimate::get(job.signature, job.scheme, job.recipe, samples,
                       /*writesSamples=*/job.options.texts.empty());
}

/// Activations are most of the memory, so a large model gets fewer samples.
static int64_t countSamples(const Job &job) {
  if (!job.recipe.calibrates)
    return 0;
  if (job.options.samples)
    return *job.options.samples;
  int64_t samples = job.recipe.samples;
  while (samples > kFewestDefaultSamples &&
         estimate(job, samples).memory >
             static_cast<double>(getAvailableMemory()))
    samples /= 2;
  return samples;
}

static Error checkResources(const Job &job, int64_t samples,
                            const Journal &journal) {
  Estimate needed = estimate(job, samples);
  if (auto available = static_cast<double>(getAvailableMemory());
      needed.memory > available)
    return makeError(
        "quantizing needs about {0} of memory, but {1} is available{2}",
        showBytes(needed.memory), showBytes(available),
        job.options.samples ? "; fewer --samples need less" : "");
  // What the journal holds already is part of the estimate.
  std::error_code code;
  auto free = static_cast<double>(
      std::filesystem::space(journal.folder, code).available);
  for (const auto &entry : std::filesystem::directory_iterator(journal.folder))
    free +=
        entry.is_regular_file() ? static_cast<double>(entry.file_size()) : 0;
  if (needed.disk > free)
    return makeError(
        "quantizing needs about {0} of disk in {1}, but {2} is free",
        showBytes(needed.disk), journal.folder.parent_path().string(),
        showBytes(free));
  job.notify(llvm::formatv(
      "quantizing needs about {0} of memory, {1} of disk and {2:F0} min",
      showBytes(needed.memory), showBytes(needed.disk),
      std::ceil(needed.measureSeconds() / 60)));
  if (job.recipe.calibrates && !job.options.samples &&
      samples < job.recipe.samples)
    job.notify(llvm::formatv("memory allows only {0} samples", samples));
  if (!journal.damage.empty())
    job.notify("starting afresh, since " + journal.damage);
  if (!journal.state.is_null())
    job.notify("resuming from " + journal.folder.string());
  return Error::success();
}

static void report(const Job &job, const Provenance &provenance) {
  for (const std::string &note : provenance.notes)
    job.notify("note: " + note);
  if (const std::optional<Check> &check = provenance.check)
    job.notify(llvm::formatv(
        "on {0:N} held-out tokens, KL is {1:F4} and top-1 agreement {2:P1}; "
        "plain rounding gives {3:F4} and {4:P1}",
        check->tokens, check->own.kl, check->own.top1, check->plain.kl,
        check->plain.top1));
}

Error rptq::quantizeCheckpoint(const Path &checkpoint, const Path &output,
                               const QuantizeOptions &options) {
  if (options.samples &&
      (*options.samples < 1 || *options.samples > kMostSamples))
    return makeError("cannot calibrate on {0} samples; take from 1 to {1}",
                     *options.samples, kMostSamples);
  if (Error error = Model::checkFolder(output))
    return error;

  MLIRContext context(MLIRContext::Threading::DISABLED);
  Expected<Job> job = Job::get(checkpoint, options, &context);
  if (!job)
    return job.takeError();
  int64_t count = countSamples(*job);
  Expected<Samples> samples = drawFromTexts(*job, count);
  if (!samples)
    return samples.takeError();

  Expected<std::string> key = getJobKey(*job, count);
  if (!key)
    return key.takeError();
  std::unique_ptr<Journal> journal;
  if (Error error = Journal::open(output, *key).moveInto(journal))
    return error;
  if (Error error = checkResources(*job, count, *journal))
    return error;
  if (Error error = job->model.verify().takeError())
    return error;

  if (Error error = writeMissingSamples(*job, count, *samples, *journal))
    return error;
  RecyclingScope recycling;
  Expected<Model> quantized =
      quantize(job->model, job->scheme, job->recipe, *samples, options.seed,
               options.progress, journal.get());
  if (!quantized)
    return quantized.takeError();
  Expected<Model> checked =
      checkModel(*job, std::move(*quantized), samples->heldOut, *journal);
  if (!checked)
    return checked.takeError();
  if (Error error = checked->writeFolder(output, journal->folder))
    return error;
  journal->finish();
  report(*job, checked->provenance.value_or(Provenance()));
  return Error::success();
}

Expected<Model> rptq::quantizeShapes(const Path &config,
                                     const QuantizeOptions &options,
                                     MLIRContext *context) {
  Expected<Job> job = Job::get(
      isCheckpoint(config) ? config / "config.json" : config, options, context);
  if (!job)
    return job.takeError();
  job->model.weights.clear();
  Expected<Model> quantized =
      quantize(job->model, job->scheme, job->recipe, {}, /*seed=*/0);
  if (quantized)
    quantized->weights.clear();
  return quantized;
}
