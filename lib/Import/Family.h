//===- Family.h - What differs between model families ---------------------===//

#ifndef RPTQ_LIB_IMPORT_FAMILY_H
#define RPTQ_LIB_IMPORT_FAMILY_H

#include "Decoder.h"
#include "rptq/Support/Json.h"
#include "llvm/ADT/StringSet.h"

namespace mlir::rptq {

/// Reads the keys of a `config.json`. It keeps the first fault and then gives
/// harmless values, so that a family reads its keys in a straight line.
class ConfigReader {
public:
  explicit ConfigReader(const Json &json) : json(json) {}

  /// A key that is absent or null has the value `fallback`.
  template <typename T>
  T get(const char *key, T fallback) const {
    return has(key) ? json.at(key).get<T>() : fallback;
  }
  bool has(const char *key) const {
    return json.contains(key) && !json.at(key).is_null();
  }
  /// Whether `key` is there, if only as null.
  bool mentions(const char *key) const { return json.contains(key); }
  const Json &operator[](const char *key) const { return json.at(key); }
  /// An id, or a list of them.
  SmallVector<int32_t> getTokens(const char *key,
                                 ArrayRef<int32_t> fallback) const;
  int64_t getLayers(const char *key, int64_t fallback);
  int64_t getSize(const char *key, int64_t fallback);
  Activation getActivation(const char *key, const char *fallback);

  /// Refuses the config if `key`, which changes the model, has another value.
  void require(const char *key, const Json &supported);
  void fail(const Twine &message);
  const std::string &getFault() const { return fault; }

private:
  const Json &json;
  std::string fault;
};

/// The tensors of a checkpoint, with the family's key prefix removed.
struct Checkpoint {
  Expected<LazyTensor> find(const Twine &name, ArrayRef<int64_t> shape) const {
    used.insert(name.str());
    return findTensor(tensors, name.str(), shape);
  }

  const ConfigReader &config;
  TensorStore tensors = {};
  mutable llvm::StringSet<> used = {};
};

/// A parameter's name in `buildDecoder`, in parts.
struct ParameterName {
  /// Empty outside the blocks.
  StringRef block;
  StringRef layer;
  /// "weight" or "bias"; empty for a table.
  StringRef part;
};

struct Family {
  /// The values of the config's `model_type`.
  ArrayRef<StringLiteral> names;
  /// What keys may start with, longest first.
  ArrayRef<StringLiteral> prefixes;
  /// The key of the token embedding.
  StringRef embedding;
  DecoderConfig (*readConfig)(ConfigReader &config);
  /// Finds any parameter but the token embedding and the head.
  Expected<LazyTensor> (*findParameter)(const Checkpoint &checkpoint,
                                        ParameterName name,
                                        ArrayRef<int64_t> shape);
};

Family getGPT2Family();
Family getLlamaFamily();
Family getOPTFamily();

/// What a vector that the checkpoint does without amounts to.
inline LazyTensor getNeutralVector(ParameterName name,
                                   ArrayRef<int64_t> shape) {
  return LazyTensor::of({shape[0]},
                        Matrix(1, shape[0], name.part == "bias" ? 0 : 1));
}

/// A tensor of `shape` that `transform` makes from `source`.
Expected<LazyTensor> deriveTensor(Expected<LazyTensor> source,
                                  ArrayRef<int64_t> shape,
                                  std::function<Matrix(Matrix)> transform);

/// `count` consecutive indices from `first`.
inline SmallVector<int32_t> getIndexRange(int64_t first, int64_t count) {
  return llvm::to_vector(llvm::seq<int32_t>(first, first + count));
}

} // namespace mlir::rptq

#endif // RPTQ_LIB_IMPORT_FAMILY_H
