//===- QuantizeCheckpoint.cpp - A checkpoint to a folder ------------------===//

#include "rptq/Workflow/QuantizeCheckpoint.h"

#include "SelfCalibration.h"
#include "rptq/Import/Import.h"

using namespace mlir;
using namespace mlir::rptq;

static constexpr int64_t kMostSamples = 4096;

Error rptq::quantizeCheckpoint(const Path &checkpoint, const Path &output,
                               const QuantizeOptions &options) {
  Expected<Scheme> scheme = Scheme::get(options.scheme);
  if (!scheme)
    return scheme.takeError();
  Expected<Recipe> recipe = Recipe::get(options.recipe);
  if (!recipe)
    return recipe.takeError();
  if (options.samples < 1 || options.samples > kMostSamples)
    return makeError("cannot calibrate on {0} samples; take from 1 to {1}",
                     options.samples, kMostSamples);
  if (Error error = Model::checkFolder(output))
    return error;

  MLIRContext context(MLIRContext::Threading::DISABLED);
  Expected<Model> model = importCheckpoint(checkpoint, &context);
  if (!model)
    return model.takeError();
  Expected<ModelSignature> signature = model->verify();
  if (!signature)
    return signature.takeError();

  Expected<std::vector<Tokens>> samples =
      options.texts.empty() ? writeOwnSamples(*model, *signature, options)
                            : drawSamples(*signature, options.texts,
                                          options.samples, options.seed);
  if (!samples)
    return samples.takeError();
  Expected<Model> quantized = quantize(*model, *scheme, *recipe, *samples,
                                       options.seed, options.progress);
  if (!quantized)
    return quantized.takeError();
  return quantized->writeFolder(output);
}

Error rptq::quantizeShapes(const Path &config, const Path &output,
                           StringRef schemeName) {
  Expected<Scheme> scheme = Scheme::get(schemeName);
  if (!scheme)
    return scheme.takeError();
  MLIRContext context(MLIRContext::Threading::DISABLED);
  Expected<Model> model = importCheckpoint(config, &context);
  if (!model)
    return model.takeError();
  Expected<Model> quantized =
      quantize(*model, *scheme, Recipe::getPlain(), {}, /*seed=*/0);
  if (!quantized)
    return quantized.takeError();
  quantized->weights.clear();
  return quantized->writeFile(output);
}
