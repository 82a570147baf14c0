//===- SelfCalibration.cpp - A model writes its own calibration text ------===//

#include "SelfCalibration.h"

#include "rptq/Dialect/RPTQ/IR/RPTQOps.h"
#include "rptq/Driver/Compile.h"
#include "rptq/Runtime/Handles.h"
#include "rptq/Support/Resources.h"

#include <random>

using namespace mlir;
using namespace mlir::rptq;
using rptq_runtime::Handle;
using rptq_runtime::openHandle;

/// Past this, the 8-bit copy needs too much memory and too many hours.
static constexpr int64_t kMostParameters = 3'000'000'000;
/// What the caches of one batch may take.
static constexpr int64_t kCacheBudget = int64_t{1} << 30;

static Error getRuntimeError() { return makeError("{0}", rptq_last_error()); }

static Expected<Handle<rptq_model>> compileCopy(const Model &model,
                                                const Path &folder) {
  Expected<Model> copy = quantize(model, cantFail(Scheme::get("w8a8")),
                                  Recipe::getPlain(), {}, /*seed=*/0);
  if (!copy)
    return copy.takeError();
  if (Error error = compile(std::move(*copy), folder))
    return error;
  auto compiled = openHandle<rptq_model>(rptq_model_open, folder.c_str(), 0);
  std::error_code code;
  std::filesystem::remove_all(folder, code);
  if (!compiled)
    return getRuntimeError();
  return compiled;
}

/// Continues each of `texts`, which has one token, to `length`. Each has a
/// sampler of its own, so that the batch does not affect it.
static Error writeBatch(rptq_model *model, MutableArrayRef<Tokens> texts,
                        int64_t length, std::mt19937_64 &random,
                        Progress &progress) {
  int64_t width = rptq_model_shape(model).output_width;
  std::vector<Handle<rptq_sequence>> sequences;
  std::vector<Handle<rptq_sampler>> samplers;
  for (Tokens &text : texts) {
    text = {static_cast<int32_t>(random() % width)};
    sequences.push_back(openHandle<rptq_sequence>(rptq_sequence_open, model));
    samplers.push_back(
        openHandle<rptq_sampler>(rptq_sampler_open, 1.0F, 1.0F, random()));
    if (!sequences.back() || !samplers.back())
      return getRuntimeError();
  }

  Matrix logits(std::ssize(texts), width);
  std::vector<rptq_request> requests(texts.size());
  for (int64_t position = 1; position < length; ++position) {
    for (auto [request, sequence, text] : llvm::zip(requests, sequences, texts))
      request = {sequence.get(), &text.back(), /*rows=*/1, /*wanted=*/1};
    if (rptq_forward(model, requests.data(), logits.rows(),
                     logits.flat().data()))
      return getRuntimeError();
    for (int64_t i = 0; i < logits.rows(); ++i)
      if (rptq_sample(samplers[i].get(), logits.row(i).data(), width,
                      &texts[i].emplace_back()))
        return getRuntimeError();
    if (Error error = progress.advance(static_cast<double>(texts.size())))
      return error;
  }
  return Error::success();
}

/// The 8-bit copy takes a byte for each.
static int64_t countParameters(const ModelSignature &signature) {
  int64_t parameters = 0;
  for (Operation &op : signature.getOps())
    if (auto parameter = dyn_cast<ParameterOp>(op))
      parameters += parameter.getType().getNumElements();
  return parameters;
}

Error rptq::checkWritesOwnSamples(const ModelSignature &signature) {
  int64_t parameters = countParameters(signature);
  if (parameters > kMostParameters)
    return makeError("a model of more than {0:N} parameters does not write its "
                     "own calibration text; give some with --calibration",
                     kMostParameters);
  if (parameters > getAvailableMemory())
    return makeError("there is too little memory for the model to write its "
                     "own calibration text; give some with --calibration");
  return Error::success();
}

Expected<std::vector<Tokens>>
rptq::writeOwnSamples(const Model &model, const ModelSignature &signature,
                      const QuantizeOptions &options, const Path &scratch) {
  int64_t length = getSampleLength(signature);
  int64_t cacheBytes = 1;
  for (Operation &op : signature.getOps())
    if (auto attention = dyn_cast<AttentionOp>(op))
      cacheBytes += 2 * length * getNumChannels(attention.getKey().getType());

  Expected<Handle<rptq_model>> compiled =
      compileCopy(model, scratch / "writer");
  if (!compiled)
    return compiled.takeError();
  std::vector<Tokens> samples(options.samples);
  std::mt19937_64 random(options.seed);
  Progress progress(options.progress, "writing calibration text",
                    static_cast<double>(options.samples * (length - 1)));
  size_t batch = std::clamp<int64_t>(
      std::min(kCacheBudget, getAvailableMemory() / 2) / cacheBytes, 1, 64);
  for (size_t first = 0; first < samples.size(); first += batch)
    if (Error error = writeBatch(
            compiled->get(),
            MutableArrayRef(samples).drop_front(first).take_front(batch),
            length, random, progress))
      return error;
  return samples;
}
