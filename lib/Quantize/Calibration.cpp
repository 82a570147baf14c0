//===- Calibration.cpp - The text that a model is calibrated on -----------===//

#include "rptq/Quantize/Calibration.h"

#include <random>

using namespace mlir;
using namespace mlir::rptq;

int64_t rptq::getSampleLength(const ModelSignature &model) {
  return std::min<int64_t>(model.contextLength, 1024);
}

Expected<std::vector<Tokens>> rptq::drawSamples(const ModelSignature &model,
                                                ArrayRef<Tokens> texts,
                                                const Tokens &start,
                                                int64_t count, uint64_t seed) {
  int64_t length = getSampleLength(model);
  int64_t total = 0;
  for (const Tokens &text : texts) {
    total += std::ssize(text);
    for (int32_t token : text)
      if (token < 0 || token >= model.vocabularySize)
        return makeError("calibration token {0} is outside 0 to {1}", token,
                         model.vocabularySize - 1);
  }
  if (total / length < count)
    return makeError("the calibration text has {0} tokens, but {1} samples of "
                     "{2} need {3}; add text or lower --samples",
                     total, count, length, count * length);

  std::mt19937_64 random(seed);
  std::vector<std::vector<ArrayRef<int32_t>>> pools;
  // Shuffles a text's windows into a pool, and returns what is left over.
  auto addPool = [&](ArrayRef<int32_t> text) {
    auto &pool = pools.emplace_back();
    for (; std::ssize(text) >= length; text = text.drop_front(length))
      pool.push_back(text.take_front(length));
    llvm::shuffle(pool.begin(), pool.end(), random);
    return text;
  };
  // Joined, the leftovers give short texts a say too.
  Tokens leftovers;
  for (const Tokens &text : texts)
    llvm::append_range(leftovers, addPool(text));
  std::ignore = addPool(leftovers);

  std::vector<Tokens> samples;
  for (size_t round = 0; std::ssize(samples) < count; ++round)
    for (const auto &pool : pools)
      if (round < pool.size() && std::ssize(samples) < count)
        samples.push_back(pool[round].vec());
  for (auto [index, sample] : llvm::enumerate(samples)) {
    if (!startsMidText(index) &&
        ArrayRef(sample).take_front(start.size()) != ArrayRef(start))
      sample.insert(sample.begin(), start.begin(), start.end());
    sample.resize(length);
  }
  return samples;
}
