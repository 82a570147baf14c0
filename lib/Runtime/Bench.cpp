//===- Bench.cpp - The C API for timing a model ---------------------------===//

#include "CompiledEngine.h"
#include "rptq/Runtime/Handles.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <random>

using namespace rptq_runtime;

namespace {
/// A batch of sequences, run through the C API as a user's would be.
class Batch {
public:
  Batch(rptq_model &model, const rptq_load &load)
      : model(model), width(model.engine->shape.outputWidth),
        random(load.depth),
        sampler(openHandle<rptq_sampler>(rptq_sampler_open, 0.0F, 1.0F, 0)),
        logits(load.batch * width), inputs(load.batch) {
    for (int64_t i = 0; i < load.batch; ++i) {
      sequences.push_back(
          openHandle<rptq_sequence>(rptq_sequence_open, &model));
      check(sampler && sequences.back());
    }
    if (load.depth > 0)
      prefill(load.depth);
  }

  void prefill(int64_t tokens) {
    for (std::vector<int32_t> &input : inputs) {
      input.resize(tokens);
      for (int32_t &token : input)
        token =
            static_cast<int32_t>(random() % model.engine->shape.vocabularySize);
    }
    forward();
  }

  void decode(int64_t tokens) {
    prefill(1);
    for (int64_t done = 1;; ++done) {
      for (size_t i = 0; i < inputs.size(); ++i)
        check(rptq_sample(sampler.get(), &logits[i * width], width,
                          inputs[i].data()) == 0);
      if (done == tokens)
        return;
      forward();
    }
  }

private:
  void forward() {
    requests.clear();
    for (size_t i = 0; i < inputs.size(); ++i)
      requests.push_back({sequences[i].get(), inputs[i].data(),
                          std::ssize(inputs[i]), /*wanted=*/1});
    check(rptq_forward(&model, requests.data(), std::ssize(requests),
                       logits.data()) == 0);
  }

  rptq_model &model;
  int64_t width;
  std::mt19937_64 random;
  Handle<rptq_sampler> sampler;
  std::vector<Handle<rptq_sequence>> sequences;
  std::vector<float> logits;
  std::vector<std::vector<int32_t>> inputs;
  std::vector<rptq_request> requests;
};
} // namespace

static double measureRate(rptq_model &model, const rptq_load &load,
                          void (Batch::*work)(int64_t), int64_t tokens) {
  if (tokens == 0)
    return 0;
  std::array<double, 6> seconds = {};
  for (double &time : seconds) {
    Batch batch(model, load);
    auto start = std::chrono::steady_clock::now();
    (batch.*work)(tokens);
    time =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
            .count();
  }
  std::span timed = std::span(seconds).subspan(1);
  std::ranges::sort(timed);
  return static_cast<double>(load.batch * tokens) / timed[timed.size() / 2];
}

int rptq_bench(const char *path, int32_t threads, const rptq_load *load,
               double *prefill, double *decode) {
  return guard([&] {
    if (std::min({load->prompt, load->generate, load->depth, load->batch - 1}) <
        0)
      fail("a load needs a sequence or more, and no negative size");
    rptq_model model = {openCompiledEngine(path, threads, /*forTiming=*/true)};
    const ModelShape &shape = model.engine->shape;
    if (shape.vocabularySize == 0)
      fail("only a model that takes tokens can be timed");
    int64_t longest = std::max(load->prompt, load->generate);
    if (longest > shape.contextLength - load->depth)
      fail(load->depth + longest,
           " tokens do not fit in the model's context of ",
           shape.contextLength);
    *prefill = measureRate(model, *load, &Batch::prefill, load->prompt);
    *decode = measureRate(model, *load, &Batch::decode, load->generate);
  });
}
