//===- LayerQuantizer.cpp - Quantize the layers that read one input -------===//

#include "LayerQuantizer.h"

#include "GPTQ.h"
#include "rptq/Interpreter/MatrixProduct.h"

using namespace mlir;
using namespace mlir::rptq;

LayerQuantizer::LayerQuantizer(const Recipe &recipe, ArrayRef<Matrix> input,
                               Matrix tokenWeights, Precision precision)
    : recipe(recipe), tokenWeights(std::move(tokenWeights)),
      precision(precision) {
  if (input.empty())
    return;
  int64_t width = recipe.getHessianWidth(
      input.front().columns(), std::ssize(input) * input.front().rows());
  // Where the bias is refitted it takes up any error along the input's mean,
  // so rounding should spend nothing on that.
  calibration.emplace(WeightedRows(input, this->tokenWeights, recipe.corrects),
                      width, precision);
  const Hessian &hessian = calibration->hessian;
  float shrinkage =
      recipe.shrinkage * hessian.getColumnsPerToken(calibration->input);
  for (float more : {1.0F, 10.0F, 100.0F}) {
    if (std::optional<Matrix> factor =
            hessian.factorInverse(more * recipe.damping, shrinkage)) {
      inverseFactor = std::move(*factor);
      return;
    }
    note = "the Hessian was singular, so it was damped more";
  }
  note = "the Hessian was singular, so weights were rounded to nearest";
}

Weight LayerQuantizer::quantize(Matrix weight, Matrix &bias,
                                RankedTensorType type, ArrayRef<Matrix> target,
                                const Matrix &fisher) const {
  QuantizedType element = getQuantization(type);
  auto round = [&]() -> Weight {
    if (!element)
      return {type, std::move(weight)};
    // At 8 bits, clipping costs more than finer steps gain.
    return roundWeight(std::exchange(weight, {}), type, inverseFactor,
                       recipe.clips && element.getBits() < 8, fisher);
  };
  if (!calibration || !recipe.corrects)
    return round();

  // For now the bias is the mean that the output should have.
  if (target.empty()) {
    multiply(view(calibration->input.mean), transpose(view(weight)), view(bias),
             1, 1);
  } else {
    WeightedRows wanted(target, tokenWeights, /*centre=*/true);
    fitWeight(weight, calibration->input, calibration->hessian, wanted,
              precision);
    bias = wanted.mean;
  }
  Weight rounded = round();
  multiply(view(calibration->input.mean),
           transpose(view(Weight(rounded).dequantize())), view(bias), -1, 1);
  return rounded;
}
