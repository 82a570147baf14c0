//===- Bench.cpp - The C API for timing a model ---------------------------===//

#include "CompiledEngine.h"
#include "Device.h"
#include "rptq/Runtime/Handles.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <chrono>
#include <numeric>
#include <random>

using namespace rptq_runtime;

namespace {
/// A batch of sequences, run through the C API as a user's would be.
class Batch {
public:
  Batch(rptq_model &model, const rptq_load &load)
      : model(model), width(model.engine->shape.outputWidth),
        random(load.depth),
        sampler(
            check(openHandle<rptq_sampler>(rptq_sampler_open, 0.0F, 1.0F, 0))),
        logits(load.batch * width), inputs(load.batch) {
    for (int64_t i = 0; i < load.batch; ++i)
      sequences.push_back(
          check(openHandle<rptq_sequence>(rptq_sequence_open, &model)));
    if (load.depth > 0)
      prefill(load.depth);
  }

  void rewind(int64_t length) {
    for (Handle<rptq_sequence> &sequence : sequences)
      check(rptq_sequence_truncate(sequence.get(), length));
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
                          inputs[i].data()));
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
                       logits.data()));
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

static void checkLoad(const rptq_load &load, const ModelShape &shape) {
  if (std::min({load.prompt, load.generate, load.depth, load.batch - 1}) < 0)
    fail("a load needs a sequence or more, and no negative size");
  if (shape.vocabularySize == 0)
    fail("only a model that takes tokens can be timed");
  int64_t longest = std::max(load.prompt, load.generate);
  if (longest > shape.contextLength - load.depth)
    fail("{} tokens do not fit in the model's context of {}",
         load.depth + longest, shape.contextLength);
}

static nlohmann::ordered_json bench(const char *path, int threads,
                                    const rptq_load &load, bool profiles) {
  auto [engine, device] = openCompiledEngine(path, threads, /*forTiming=*/true);
  rptq_model model = {engine};
  checkLoad(load, engine->shape);
  nlohmann::ordered_json report = {{"prompt", load.prompt},
                                   {"generate", load.generate},
                                   {"depth", load.depth},
                                   {"batch", load.batch}};
  Limits limits;
  if (profiles) {
    limits = device.measureLimits();
    report["peak_multiply_adds_per_second"] = limits.multiplyAdds;
    report["peak_bytes_per_second"] = limits.bytes;
  }

  Batch batch(model, load);
  auto measure = [&](const std::string &phase, auto work, int64_t tokens) {
    if (tokens == 0)
      return;
    auto time = [&] {
      batch.rewind(load.depth);
      auto start = std::chrono::steady_clock::now();
      (batch.*work)(tokens);
      return std::chrono::duration<double>(std::chrono::steady_clock::now() -
                                           start)
          .count();
    };
    time();
    std::array<double, 5> seconds = {};
    std::ranges::generate(seconds, time);
    std::ranges::sort(seconds);
    report[phase + "_tokens_per_second"] =
        static_cast<double>(load.batch * tokens) / seconds[seconds.size() / 2];
    if (!profiles)
      return;

    // Reading the clock for each launch takes time, so these runs are extra.
    Profile profile;
    device.profile = &profile;
    std::ranges::generate(seconds, time);
    device.profile = nullptr;
    report[phase + "_profile"] =
        profile.report(limits, std::reduce(seconds.begin(), seconds.end()),
                       std::ssize(seconds) * load.batch * tokens);
  };
  measure("prefill", &Batch::prefill, load.prompt);
  measure("decode", &Batch::decode, load.generate);
  return report;
}

int rptq_bench(const char *path, int32_t threads, const rptq_load *load,
               int profiles, const char **report) {
  return guard([&] {
    static thread_local std::string text;
    text = bench(path, threads, *load, profiles != 0).dump();
    *report = text.c_str();
  });
}
