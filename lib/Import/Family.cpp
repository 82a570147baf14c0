//===- Family.cpp - What differs between model families -------------------===//

#include "Family.h"

#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::rptq;

/// Far above any published model, and low enough to build IR from quickly.
static constexpr int64_t kLargestSize = 1 << 21;

void ConfigReader::fail(const Twine &message) {
  if (fault.empty())
    fault = message.str();
}

int64_t ConfigReader::getSize(const char *key, int64_t fallback) {
  int64_t size = get(key, fallback);
  if (size >= 1 && size <= kLargestSize)
    return size;
  fail(llvm::formatv("'{0}' is {1}, but must be from 1 to {2}", key, size,
                     kLargestSize));
  return 1;
}

Activation ConfigReader::getActivation(const char *key, const char *fallback) {
  auto name = get<std::string>(key, fallback);
  std::optional<Activation> activation =
      llvm::StringSwitch<std::optional<Activation>>(name)
          .Case("relu", Activation::Relu)
          .Case("gelu", Activation::Gelu)
          .Cases({"gelu_new", "gelu_fast", "gelu_pytorch_tanh"},
                 Activation::GeluTanh)
          .Default(std::nullopt);
  if (!activation)
    fail(llvm::formatv("'{0}' = \"{1}\" is not supported", key, name));
  return activation.value_or(Activation::Relu);
}

void ConfigReader::require(const char *key, const Json &supported) {
  if (has(key) && json.at(key) != supported)
    fail(llvm::formatv("'{0}' = {1} is not supported", key,
                       json.at(key).dump()));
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
