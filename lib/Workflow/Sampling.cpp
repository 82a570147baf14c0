//===- Sampling.cpp - The samples of a job --------------------------------===//

#include "Sampling.h"

#include "Writer.h"
#include "rptq/Quantize/Estimate.h"
#include "rptq/Support/Resources.h"

using namespace mlir;
using namespace mlir::rptq;

static constexpr const char *kCalibration = "calibration";
static constexpr const char *kHeldOut = "held-out";

Expected<Samples> rptq::drawFromTexts(const Job &job, int64_t count) {
  const QuantizeOptions &options = job.options;
  bool canWrite = countWriterBytes(job.signature) <
                  static_cast<double>(getAvailableMemory());
  Samples samples;
  if (options.texts.empty() && !canWrite)
    return makeError(
        "the model does not fit in this machine's memory, so it "
        "cannot run here or write its own samples; to quantize it "
        "for another machine, give 'rptq quantize' a --calibration");
  if (options.texts.empty())
    return samples;

  if (Error error =
          drawSamples(job.signature, options.texts,
                      options.start.value_or(Tokens()),
                      count + (canWrite ? 0 : kHeldOutSamples), options.seed)
              .moveInto(samples.calibration))
    return error;
  for (Tokens &sample : llvm::drop_begin(samples.calibration, count)) {
    sample.resize(getHeldOutLength(job.signature));
    samples.heldOut.push_back(std::move(sample));
  }
  samples.calibration.resize(count);
  return samples;
}

/// A sample to a row.
static LazyTensor toTensor(ArrayRef<Tokens> samples) {
  Matrix rows(std::ssize(samples), std::ssize(samples.front()));
  for (auto [index, sample] : llvm::enumerate(samples))
    llvm::copy(sample, rows.row(index).begin());
  return LazyTensor::of(std::move(rows));
}

static void restore(const Journal &journal, const char *name,
                    std::vector<Tokens> &samples) {
  if (!journal.results.contains(name))
    return;
  const Matrix rows = journal.results.at(name).loadFloats();
  samples.clear();
  for (int64_t i = 0; i < rows.rows(); ++i)
    samples.emplace_back(rows.row(i).begin(), rows.row(i).end());
}

/// The prompts that the held-out samples did not take come first.
static std::vector<Tokens> getCalibrationPrompts(std::vector<Tokens> prompts,
                                                 int64_t count) {
  std::ranges::rotate(
      prompts,
      prompts.begin() + static_cast<int64_t>(kHeldOutSamples % prompts.size()));
  for (auto [index, prompt] : llvm::enumerate(prompts))
    if (std::cmp_less(index, count) && startsMidText(index))
      prompt.erase(prompt.begin(), prompt.begin() + std::ssize(prompt) / 2);
  return prompts;
}

Error rptq::writeMissingSamples(const Job &job, int64_t count, Samples &samples,
                                Journal &journal) {
  restore(journal, kCalibration, samples.calibration);
  restore(journal, kHeldOut, samples.heldOut);
  if (!samples.heldOut.empty())
    return Error::success();

  Expected<Writer> writer = Writer::open(job, journal);
  if (!writer)
    return writer.takeError();
  const QuantizeOptions &options = job.options;
  int64_t missing = count - std::ssize(samples.calibration);
  int64_t length = getSampleLength(job.signature);
  int64_t heldOutLength = getHeldOutLength(job.signature);
  Progress progress(options.progress, "writing samples",
                    static_cast<double>(missing * (length - 1) +
                                        kHeldOutSamples * (heldOutLength - 1)));

  // These depend on no option, so that the checks of two recipes compare.
  constexpr uint64_t kHeldOutSeed = ~uint64_t{0};
  if (Error error = writer
                        ->write(options.prompts, kHeldOutSamples, heldOutLength,
                                kHeldOutSeed, progress)
                        .moveInto(samples.heldOut))
    return error;
  TensorStore written = {{kHeldOut, toTensor(samples.heldOut)}};
  if (missing > 0) {
    if (Error error = writer
                          ->write(getCalibrationPrompts(options.prompts, count),
                                  count, length, options.seed, progress)
                          .moveInto(samples.calibration))
      return error;
    written[kCalibration] = toTensor(samples.calibration);
  }
  return journal.commit(written, {}, Json::object());
}
