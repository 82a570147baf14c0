//===- Recipe.cpp - What to quantize, and how -----------------------------===//

#include "rptq/Quantize/Recipe.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::rptq;

static constexpr Scheme kSchemes[] = {
    {.name = "w4a8", .weightBits = 4, .activationBits = 8},
    {.name = "w8a8", .weightBits = 8, .activationBits = 8},
};

static constexpr Recipe kRecipes[] = {
    {.name = "best",
     .balances = true,
     .corrects = true,
     .clips = true,
     .damping = 0.02F,
     .headBits = 8},
    {.name = "paper", .scaling = Scaling::Static},
};

template <typename T>
static Expected<T> findByName(ArrayRef<T> all, StringRef kind, StringRef name) {
  for (const T &entry : all)
    if (entry.name == name)
      return entry;
  return makeError(
      "unknown {0} '{1}'; choose from {2}", kind, name,
      llvm::join(llvm::map_range(all, std::mem_fn(&T::name)), ", "));
}

Expected<Scheme> Scheme::get(StringRef name) {
  return findByName<Scheme>(kSchemes, "scheme", name);
}

Expected<Recipe> Recipe::get(StringRef name) {
  return findByName<Recipe>(kRecipes, "recipe", name);
}

Recipe Recipe::getPlain() { return {.name = "plain", .headBits = 8}; }
