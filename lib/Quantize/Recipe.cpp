//===- Recipe.cpp - Choices among the quantizer's steps -------------------===//

#include "rptq/Quantize/Recipe.h"

#include "DiagonalBlocks.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::rptq;

static std::vector<Recipe> getRecipes() {
  return {
      {.name = "best",
       .surveys = true,
       .allots = true,
       .balances = true,
       .corrects = true,
       .clips = true,
       .shortlists = true,
       .undoesHarm = true,
       .usesBFloat16 = true,
       .splitsHessians = true,
       // Each also goes through the survey, which doubles its cost.
       .samples = 16,
       .damping = 0.02F,
       .shrinkage = 8,
       .headBits = 7},
      Recipe::getPlain(),
      {.name = "paper", .grouping = Grouping::KMeans},
      {.name = "peg", .grouping = Grouping::ByRange},
      {.name = "per-tensor", .grouping = Grouping::Whole},
      {.name = "smoothquant", .grouping = Grouping::Whole, .smooths = true}};
}

static Error setClusters(Recipe &recipe, StringRef text) {
  constexpr int64_t kMostClusters = 1024;
  SmallVector<StringRef> counts;
  text.split(counts, ',');
  bool isValid = counts.size() == recipe.clusters.size();
  for (auto [count, word] : llvm::zip(recipe.clusters, counts))
    isValid &= !word.trim().getAsInteger(10, count) && count >= 1 &&
               count <= kMostClusters;
  if (!isValid)
    return makeError(
        "expected clusters for R1 to R5, each from 1 to {0}, as in "
        "32,4,4,32,32, but got '{1}'",
        kMostClusters, text);
  recipe.name += (", clusters " + text).str();
  return Error::success();
}

static Error setReorders(Recipe &recipe, StringRef text) {
  if (text != "none" && text.find_first_not_of("12345,") != StringRef::npos)
    return makeError(
        "expected the sites to reorder, as in 1245, or none, but got '{0}'",
        text);
  for (auto [site, reorders] : llvm::enumerate(recipe.reorders))
    reorders = text.contains(static_cast<char>('1' + site));
  recipe.name += (", reorder " + text).str();
  return Error::success();
}

Expected<Recipe> Recipe::get(StringRef name, StringRef clusters,
                             StringRef reorders) {
  std::vector<Recipe> recipes = getRecipes();
  auto recipe = llvm::find_if(
      recipes, [&](const Recipe &each) { return each.name == name; });
  if (recipe == recipes.end())
    return makeError(
        "unknown recipe '{0}'; choose from {1}", name,
        llvm::join(llvm::map_range(recipes, std::mem_fn(&Recipe::name)), ", "));
  if (!(clusters.empty() && reorders.empty()) &&
      !llvm::is_contained({Grouping::KMeans, Grouping::ByRange},
                          recipe->grouping))
    return makeError(
        "the '{0}' recipe takes no clusters or reorders; paper and peg do",
        name);
  if (Error error =
          clusters.empty() ? Error::success() : setClusters(*recipe, clusters))
    return error;
  if (Error error =
          reorders.empty() ? Error::success() : setReorders(*recipe, reorders))
    return error;
  return *recipe;
}

Recipe Recipe::getPlain() {
  // It has the budget of the default, so that the two compare at one size.
  return {.name = "rtn", .calibrates = false, .allots = true, .headBits = 7};
}

std::vector<std::pair<StringRef, Recipe>> Recipe::leaveOutEachStep() const {
  std::vector<std::pair<StringRef, Recipe>> recipes;
  for (auto [step, flag] : {std::pair("fitting", &Recipe::corrects),
                            std::pair("balancing", &Recipe::balances),
                            std::pair("clipping", &Recipe::clips)})
    if (this->*flag)
      recipes.emplace_back(step, *this).second.*flag = false;
  return recipes;
}

int64_t Recipe::getHessianWidth(int64_t columns, int64_t tokens) const {
  // Up to this width, a whole one costs little.
  constexpr int64_t kAlwaysWhole = 2048;
  return splitsHessians ? getBlockWidth(columns, std::max(tokens, kAlwaysWhole))
                        : columns;
}
