//===- Writer.cpp - A model writes samples of its own ---------------------===//

#include "Writer.h"

#include "rptq/Dialect/RPTQ/IR/RPTQOps.h"
#include "rptq/Driver/Compile.h"
#include "rptq/Quantize/Estimate.h"
#include "rptq/Support/Resources.h"
#include "rptq/Workflow/InterpretedEngine.h"

#include <random>

using namespace mlir;
using namespace mlir::rptq;
using rptq_runtime::Handle;
using rptq_runtime::openHandle;

static Error getRuntimeError() { return makeError("{0}", rptq_last_error()); }

Expected<Writer> Writer::open(const Job &job, const Journal &scratch) {
  // So small a model is interpreted in less time than compiling it takes.
  constexpr double kMostInterpretedBytes = 1e6;
  if (countWriterBytes(job.signature) <= kMostInterpretedBytes) {
    Expected<Handle<rptq_model>> itself =
        openInterpreted({job.model.module.get().clone(), job.model.weights});
    if (!itself)
      return itself.takeError();
    return Writer(job, std::move(*itself));
  }

  std::string scheme = llvm::formatv("w{0}a8", getWriterBits(job.signature));
  Expected<Model> rounded =
      job.roundPlainly(cantFail(Scheme::get(scheme)), scratch);
  if (!rounded)
    return rounded.takeError();
  Path folder = scratch.folder / "writer";
  if (Error error =
          compile(std::move(*rounded), folder, {.recordsTrust = false}))
    return error;
  auto copy = openHandle<rptq_model>(rptq_model_open, folder.c_str(), 0);
  std::error_code code;
  std::filesystem::remove_all(folder, code);
  if (!copy)
    return makeError("{0}", copy.error());
  return Writer(job, std::move(*copy));
}

namespace {
/// A sample that is being written.
struct Draft {
  /// Whether the passage ends in tokens that it already had.
  bool loops() const {
    constexpr size_t kRepeated = 24;
    ArrayRef<int32_t> passage = ArrayRef(text).drop_front(passageStart);
    if (passage.size() <= kRepeated)
      return false;
    ArrayRef<int32_t> earlier = passage.drop_back();
    return !std::ranges::search(earlier, passage.take_back(kRepeated)).empty();
  }

  /// Adds the next token of the prompt, or else `drawn`.
  void extend(int32_t drawn) {
    if (unread.empty() &&
        (text.empty() || std::ssize(text) - passageStart >= kPassageLength ||
         loops())) {
      unread = ArrayRef(prompts[nextPrompt % prompts.size()])
                   .take_front(longestPrompt);
      nextPrompt += promptStride;
      passageStart = std::ssize(text);
    }
    text.push_back(unread.empty() ? drawn : unread.consume_front());
  }

  ArrayRef<Tokens> prompts;
  size_t nextPrompt;
  size_t promptStride;
  size_t longestPrompt;
  /// Its own, so that the batch does not affect it.
  Handle<rptq_sampler> sampler;
  Handle<rptq_sequence> sequence;
  Tokens text = {};
  int64_t passageStart = 0;
  ArrayRef<int32_t> unread = {};
};
} // namespace

/// Adds a token to each of `drafts`. `logits` has a row for each.
static LogicalResult step(rptq_model *model, MutableArrayRef<Draft> drafts,
                          Matrix &logits) {
  auto requests = llvm::map_to_vector(drafts, [](const Draft &draft) {
    return rptq_request{draft.sequence.get(), &draft.text.back(), /*rows=*/1,
                        /*wanted=*/1};
  });
  if (rptq_forward(model, requests.data(), logits.rows(), logits.flat().data()))
    return failure();
  for (auto [index, draft] : llvm::enumerate(drafts)) {
    int32_t drawn = 0;
    if (rptq_sample(draft.sampler.get(), logits.row(index).data(),
                    logits.columns(), &drawn))
      return failure();
    draft.extend(drawn);
  }
  return success();
}

/// If the float model overflows too, the interpreter can name the layer.
static Error explainFailure(const Job &job, ArrayRef<Draft> drafts) {
  std::string reason = rptq_last_error();
  Progress silent({}, "", 1);
  if (Error error =
          computeLogits(job.model,
                        llvm::map_to_vector(drafts, std::mem_fn(&Draft::text)),
                        silent)
              .takeError())
    return error;
  return makeError("the model cannot write samples: {0}", reason);
}

Expected<std::vector<Tokens>> Writer::write(ArrayRef<Tokens> prompts,
                                            int64_t count, int64_t length,
                                            uint64_t seed,
                                            Progress &progress) const {
  int64_t batch = getWriterBatch(job.signature, length, getAvailableMemory());
  std::mt19937_64 random(seed);
  std::vector<Tokens> samples;
  while (std::ssize(samples) < count) {
    std::vector<Draft> drafts;
    for (size_t index : llvm::seq<size_t>(
             samples.size(), std::min(count, std::ssize(samples) + batch))) {
      auto sampler =
          openHandle<rptq_sampler>(rptq_sampler_open, 1.0F, 1.0F, random());
      auto sequence = openHandle<rptq_sequence>(rptq_sequence_open, copy.get());
      if (!sampler || !sequence)
        return getRuntimeError();
      Draft &draft = drafts.emplace_back(
          Draft{prompts, index, static_cast<size_t>(count),
                static_cast<size_t>(std::min(length, kPassageLength) + 1) / 2,
                std::move(*sampler), std::move(*sequence)});
      draft.extend(/*drawn=*/0);
    }

    Matrix logits(std::ssize(drafts), job.signature.outputWidth);
    for (int64_t position = 1; position < length; ++position) {
      if (failed(step(copy.get(), drafts, logits)))
        return explainFailure(job, drafts);
      if (Error error = progress.advance(static_cast<double>(drafts.size())))
        return error;
    }
    for (Draft &draft : drafts)
      samples.push_back(std::move(draft.text));
  }
  return samples;
}
