//===- Scheme.h - The widths of a model's tensors -------------------------===//

#ifndef RPTQ_QUANTIZE_SCHEME_H
#define RPTQ_QUANTIZE_SCHEME_H

#include "rptq/Dialect/RPTQ/IR/ModelSignature.h"
#include "rptq/Support/Error.h"

namespace mlir::rptq {

/// What a tensor is to the layer that reads it.
enum class Role : uint8_t {
  Weights,
  /// The result of a norm.
  Norms,
  /// A query, or the input of an out-projection or of fc2.
  Activations,
  Keys,
  Values,
};

/// The width that a scheme gives a tensor that it leaves in float.
inline constexpr unsigned kFloatBits = 16;

class Scheme {
public:
  /// Reads a name such as "w4a8" or "w4a3kv", and any changes to it:
  /// "w4a8,keys=4,blocks.0.*:weights=8".
  static Expected<Scheme> get(StringRef text);

  /// Checks that each change applies to some layer of `model`.
  Error check(const ModelSignature &model) const;

  /// The width of an operand of `layer`.
  unsigned getBits(Role role, Operation *layer) const;
  /// The same, if a change gives it by the name of `layer`.
  std::optional<unsigned> getNamedBits(Role role, Operation *layer) const;

  std::string text;

private:
  struct Change {
    bool appliesTo(Role other, Operation *layer) const;

    /// A glob; empty for all layers.
    std::string layers;
    Role role;
    unsigned bits;
  };

  Error addChange(StringRef change);

  /// The last that applies wins. The name gives one for each role.
  std::vector<Change> changes;
};

} // namespace mlir::rptq

#endif // RPTQ_QUANTIZE_SCHEME_H
