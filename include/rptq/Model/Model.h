//===- Model.h - IR together with its weights -----------------------------===//

#ifndef RPTQ_MODEL_MODEL_H
#define RPTQ_MODEL_MODEL_H

#include "rptq/Dialect/RPTQ/IR/ModelSignature.h"
#include "rptq/Support/TensorStore.h"

#include <nlohmann/json_fwd.hpp>

namespace mlir::rptq {

/// How a model was quantized, as its manifest records it.
struct Provenance {
  std::string scheme;
  std::string recipe;
  int64_t samples = 0;
  uint64_t seed = 0;
  /// What the quantizer had to do differently, in words.
  std::vector<std::string> notes;
};

struct Model {
  /// Reads a quantized folder, or an IR file. The weights of a file are those
  /// that it names, unless `weights` is given.
  static Expected<Model> read(const Path &path, MLIRContext *context,
                              const Path &weights = {});

  /// Writes the IR to `path`, and any weights to a file beside it.
  Error writeFile(const Path &path);

  /// Checks, before long work, that `writeFolder` may write to `path`.
  static Error checkFolder(const Path &path);
  /// Writes a quantized folder, by way of one inside `staging`.
  Error writeFolder(const Path &path, const Path &staging);

  /// Checks that this is a runnable model whose weights fit its IR.
  Expected<ModelSignature> verify() const;

  /// Completes a `folder` that holds this model in some form: copies the
  /// tokenizer, if there is one, and writes `manifest` with how the model was
  /// quantized, its weights' widths and the folder's files.
  Error finishFolder(const Path &folder, nlohmann::json manifest) const;

  OwningOpRef<ModuleOp> module;
  TensorStore weights = {};
  /// Where the model came from, and its tokenizer may be.
  Path sourceFolder = {};
  std::optional<Provenance> provenance = {};
};

/// Loads the dialects that a model may use. No other can then be parsed.
void loadModelDialects(MLIRContext *context);

} // namespace mlir::rptq

#endif // RPTQ_MODEL_MODEL_H
