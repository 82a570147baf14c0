//===- Family.cpp - What differs between model families -------------------===//

#include "Family.h"

#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::rptq;

static constexpr int64_t kMostLayers = 1024;

void ConfigReader::fail(const Twine &message) {
  if (fault.empty())
    fault = message.str();
}

int64_t ConfigReader::getSize(const char *key, int64_t fallback) {
  // As a double, no number of JSON overflows.
  double size = get(key, static_cast<double>(fallback));
  if (size >= 1 && size <= kLargestDimension && size == std::floor(size))
    return static_cast<int64_t>(size);
  fail(llvm::formatv("'{0}' is {1}, but must be from 1 to {2}", key,
                     has(key) ? json.at(key).dump() : std::to_string(fallback),
                     kLargestDimension));
  return 1;
}

int64_t ConfigReader::getLayers(const char *key, int64_t fallback) {
  int64_t layers = getSize(key, fallback);
  if (layers <= kMostLayers)
    return layers;
  fail(llvm::formatv("'{0}' is {1}, but the most is {2}", key, layers,
                     kMostLayers));
  return 1;
}

SmallVector<int32_t> ConfigReader::getTokens(const char *key,
                                             ArrayRef<int32_t> fallback) const {
  if (!mentions(key))
    return llvm::to_vector(fallback);
  // A number iterates as itself, and null as nothing.
  SmallVector<int32_t> tokens;
  for (const Json &token : json.at(key))
    if (token.is_number() && token >= 0 && token < kLargestDimension &&
        token == token.get<int32_t>())
      tokens.push_back(token);
  return tokens;
}

Activation ConfigReader::getActivation(const char *key, const char *fallback) {
  auto name = get<std::string>(key, fallback);
  std::optional<Activation> activation =
      llvm::StringSwitch<std::optional<Activation>>(name)
          .Case("relu", Activation::Relu)
          .Case("gelu", Activation::Gelu)
          .Cases({"gelu_new", "gelu_fast", "gelu_pytorch_tanh"},
                 Activation::GeluTanh)
          .Cases({"silu", "swish"}, Activation::Silu)
          .Default(std::nullopt);
  if (!activation)
    fail(llvm::formatv("'{0}' = \"{1}\" is not supported", key, name));
  return activation.value_or(Activation::Relu);
}

void ConfigReader::require(const char *key, const Json &supported) {
  if (has(key) && json.at(key) != supported)
    fail(llvm::formatv("'{0}' = {1} is not supported", key,
                       json.at(key).is_structured() ? "..."
                                                    : json.at(key).dump()));
}

Expected<LazyTensor>
rptq::deriveTensor(Expected<LazyTensor> source, ArrayRef<int64_t> shape,
                   std::function<Matrix(Matrix)> transform) {
  if (!source)
    return source.takeError();
  return LazyTensor{.shape = llvm::to_vector(shape),
                    .dtype = source->dtype,
                    .loadFloats = [load = source->loadFloats,
                                   transform = std::move(transform)] {
                      return transform(load());
                    }};
}
