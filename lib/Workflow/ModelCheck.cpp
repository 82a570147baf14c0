//===- ModelCheck.cpp - Judge a whole quantized model ---------------------===//

#include "ModelCheck.h"

#include "rptq-c/Runtime.h"

using namespace mlir;
using namespace mlir::rptq;

static auto findLikeliest(ArrayRef<float> logits) {
  return llvm::find(logits, getMaximum(logits)) - logits.begin();
}

/// `reference` has the float model's logits for each of `samples`.
static Expected<Fidelity> measure(const Model &model, ArrayRef<Tokens> samples,
                                  ArrayRef<Matrix> reference,
                                  Progress &progress) {
  Expected<std::vector<Matrix>> logits =
      computeLogits(model, samples, progress);
  if (!logits)
    return logits.takeError();
  double tokens = 0;
  double divergence = 0;
  double agreed = 0;
  for (auto [wanted, actual] : llvm::zip_equal(reference, *logits)) {
    double sum = 0;
    if (rptq_divergence(wanted.flat().data(), actual.flat().data(),
                        wanted.rows(), wanted.columns(), &sum))
      return makeError("{0}", rptq_last_error());
    divergence += sum;
    for (int64_t i = 0; i < wanted.rows(); ++i, ++tokens)
      agreed += findLikeliest(wanted.row(i)) == findLikeliest(actual.row(i));
  }
  // Digits past these are the rounding of floats, and must decide nothing.
  auto shorten = [](double x) { return std::round(std::abs(x) * 1e6) / 1e6; };
  return Fidelity{shorten(divergence / tokens), shorten(agreed / tokens)};
}

Expected<Model> rptq::checkModel(const Job &job, Model quantized,
                                 ArrayRef<Tokens> heldOut,
                                 const Journal &scratch) {
  std::optional<Model> plain;
  if (job.recipe.calibrates)
    if (Error error = job.roundPlainly(job.scheme, scratch).moveInto(plain))
      return error;

  Progress progress(job.options.progress, "checking", plain ? 3 : 2);
  Expected<std::vector<Matrix>> reference =
      computeLogits(job.model, heldOut, progress);
  if (!reference)
    return reference.takeError();
  Check check;
  check.tokens = std::ssize(heldOut) * std::ssize(heldOut.front());
  if (Error error =
          measure(quantized, heldOut, *reference, progress).moveInto(check.own))
    return error;
  check.plain = check.own;
  if (plain)
    if (Error error = measure(*plain, heldOut, *reference, progress)
                          .moveInto(check.plain))
      return error;

  Provenance provenance = quantized.provenance.value_or(Provenance());
  if (plain && job.recipe.undoesHarm && check.own.kl > check.plain.kl) {
    provenance.notes = {llvm::formatv(
        "calibration did harm, with a KL of {0:F6}, so all weights were "
        "rounded to nearest",
        check.own.kl)};
    check.own = check.plain;
    quantized = std::move(*plain);
  }
  provenance.source = job.options.source;
  provenance.check = check;
  quantized.provenance = std::move(provenance);
  return quantized;
}
