//===- Scheme.cpp - The widths of a model's tensors -----------------------===//

#include "rptq/Quantize/Scheme.h"

#include "Layers.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/GlobPattern.h"
#include "llvm/Support/Regex.h"

using namespace mlir;
using namespace mlir::rptq;

/// In the order of `Role`.
static constexpr std::array<StringLiteral, 5> kRoles = {
    "weights", "norms", "activations", "keys", "values"};

static StringRef getName(Role role) {
  return kRoles[llvm::to_underlying(role)];
}

Error Scheme::addChange(StringRef change) {
  auto [target, width] = change.split('=');
  auto [layers, role] = target.contains(':') ? target.rsplit(':')
                                             : std::pair(StringRef(), target);
  const auto *found = llvm::find(kRoles, role.trim());
  if (found == kRoles.end())
    return makeError(
        "cannot read '{0}' in the scheme: expected [LAYERS:]KIND=BITS, "
        "where KIND is one of {1}",
        change, llvm::join(kRoles, ", "));
  unsigned bits = 0;
  if (width.trim().getAsInteger(10, bits) || bits < 2 ||
      (bits > 8 && bits != kFloatBits))
    return makeError("{0} cannot have '{1}' bits; take 2 to 8, or 16 for float",
                     *found, width);
  if (Error error = llvm::GlobPattern::create(layers.trim()).takeError())
    return makeError("cannot read '{0}' in the scheme: {1}", layers,
                     llvm::toString(std::move(error)));
  changes.push_back(
      {layers.trim().str(), static_cast<Role>(found - kRoles.begin()), bits});
  return Error::success();
}

Expected<Scheme> Scheme::get(StringRef text) {
  SmallVector<StringRef> parts;
  text.split(parts, ',');
  SmallVector<StringRef> match;
  if (!llvm::Regex("^w([0-9]+)a([0-9]+)(kv([0-9]*))?$")
           .match(parts.front().trim(), &match))
    return makeError(
        "unknown scheme '{0}'; choose from w4a8, w8a8, w4a8kv4, w4a16, "
        "w4a4, w4a4kv, w4a3kv, w3a3kv, or the like with other bits",
        parts.front());

  // A bare "kv" says that the cache is the only activation that is quantized.
  StringRef activations = match[3] == "kv" ? "16" : match[2];
  StringRef cache = match[4].empty() ? match[2] : match[4];
  std::array<StringRef, kRoles.size()> widths = {
      match[1], activations == "16" ? "16" : "8", activations, cache, cache};

  Scheme scheme;
  scheme.text = text;
  for (auto [role, width] : llvm::zip_equal(kRoles, widths))
    if (Error error = scheme.addChange((role + "=" + width).str()))
      return error;
  for (StringRef change : llvm::drop_begin(parts))
    if (Error error = scheme.addChange(change))
      return error;
  return scheme;
}

bool Scheme::Change::appliesTo(Role other, Operation *layer) const {
  return role == other &&
         (layers.empty() || cantFail(llvm::GlobPattern::create(layers))
                                .match(getLayerName(layer)));
}

static SmallVector<Role> getOperandRoles(Operation *op) {
  if (isa<AttentionOp>(op))
    return {Role::Activations, Role::Keys, Role::Values};
  if (auto linear = dyn_cast<LinearOp>(op))
    return {Role::Weights, getInputRole(linear)};
  if (isOwnTokenTable(op))
    return {Role::Weights};
  return {};
}

Error Scheme::check(const ModelSignature &model) const {
  for (const Change &change : changes) {
    auto isReached = [&](Operation &op) {
      return llvm::any_of(getOperandRoles(&op), [&](Role role) {
        return change.appliesTo(role, &op);
      });
    };
    if (!change.layers.empty() && llvm::none_of(model.getOps(), isReached))
      return makeError(
          "no layer that reads {0} is named '{1}'; names are like "
          "blocks.0.query, blocks.0.attention, blocks.0.fc2 and head",
          getName(change.role), change.layers);
  }
  return Error::success();
}

unsigned Scheme::getBits(Role role, Operation *layer) const {
  return llvm::find_if(llvm::reverse(changes),
                       [&](const Change &change) {
                         return change.appliesTo(role, layer);
                       })
      ->bits;
}

std::optional<unsigned> Scheme::getNamedBits(Role role,
                                             Operation *layer) const {
  for (const Change &change : llvm::reverse(changes))
    if (!change.layers.empty() && change.appliesTo(role, layer))
      return change.bits;
  return std::nullopt;
}
