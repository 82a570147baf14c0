//===- Model.h - IR together with its weights -----------------------------===//

#ifndef RPTQ_MODEL_MODEL_H
#define RPTQ_MODEL_MODEL_H

#include "rptq/Dialect/RPTQ/IR/ModelSignature.h"
#include "rptq/Support/TensorStore.h"

#include <nlohmann/json_fwd.hpp>

namespace mlir::rptq {

/// The checkpoint that a model was made from.
struct Origin {
  /// Its name on the Hub, or that of its folder.
  std::string name;
  /// Its commit on the Hub, or empty.
  std::string revision;
};

/// How near a model's predictions are to the float model's.
struct Fidelity {
  /// KL(float || model) in nats, as a mean over tokens.
  double kl = 0;
  /// The share of tokens after which the two find the same one likeliest.
  double top1 = 0;
};

/// A quantized model and plain rounding, on samples that no fit saw.
struct Check {
  Fidelity own;
  Fidelity plain;
  int64_t tokens = 0;
};

/// How a model was quantized, as its manifest records it.
struct Provenance {
  std::string scheme;
  std::string recipe;
  int64_t samples = 0;
  uint64_t seed = 0;
  /// What the quantizer had to do differently, in words.
  std::vector<std::string> notes = {};
  // Folders of the first release have neither of these.
  std::optional<Origin> source = {};
  std::optional<Check> check = {};
};

struct Model {
  /// Reads a quantized folder, or an IR file. The weights of a file are those
  /// that it names, unless `weights` is given.
  static Expected<Model> read(const Path &path, MLIRContext *context,
                              const Path &weights = {});

  /// The same, but leaves out the weights.
  static Expected<Model> readIR(const Path &path, MLIRContext *context);

  /// Writes the IR to `path`, and any weights to a file beside it.
  Error writeFile(const Path &path);

  /// Checks, before long work, that `writeFolder` may write to `path`.
  static Error checkFolder(const Path &path);
  /// Writes a quantized folder, by way of one inside `staging`.
  Error writeFolder(const Path &path, const Path &staging);

  /// Checks that the IR is a runnable model.
  Expected<ModelSignature> getSignature() const;
  /// Checks that this is a runnable model whose weights fit its IR.
  Expected<ModelSignature> verify() const;

  /// Adds to `manifest` how the model was quantized, the widths of its tensors,
  /// and what they would take in float16.
  nlohmann::json describe(nlohmann::json manifest) const;

  /// Completes a `folder` that holds this model in some form: copies the
  /// tokenizer, if there is one, and writes `manifest` with the description and
  /// the folder's files, after `seal` has seen all of that.
  Error finishFolder(const Path &folder, nlohmann::json manifest,
                     function_ref<void(nlohmann::json &)> seal = {}) const;

  OwningOpRef<ModuleOp> module;
  TensorStore weights = {};
  /// Where the model came from, and its tokenizer may be.
  Path sourceFolder = {};
  std::optional<Provenance> provenance = {};
  /// What the quantizer saw, for `rptq report`. It is written and never read.
  std::shared_ptr<nlohmann::json> record = {};
  /// The files of a checkpoint that `weights` are read from.
  std::vector<Path> weightFiles = {};
};

/// Loads the dialects that a model may use. No other can then be parsed.
void loadModelDialects(MLIRContext *context);

} // namespace mlir::rptq

#endif // RPTQ_MODEL_MODEL_H
