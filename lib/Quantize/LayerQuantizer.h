//===- LayerQuantizer.h - Quantize the layers that read one input ---------===//

#ifndef RPTQ_LIB_QUANTIZE_LAYERQUANTIZER_H
#define RPTQ_LIB_QUANTIZE_LAYERQUANTIZER_H

#include "Hessian.h"
#include "rptq/Model/Weight.h"
#include "rptq/Quantize/Recipe.h"

namespace mlir::rptq {

/// Holds what the linear layers that read one quantized input have in common.
class LayerQuantizer {
public:
  /// `input` may be empty, and weights are then rounded to nearest.
  /// `tokenWeights` is as for `WeightedRows`.
  LayerQuantizer(const Recipe &recipe, ArrayRef<Matrix> input,
                 Matrix tokenWeights, Precision precision = Precision::Float32);
  LayerQuantizer(const LayerQuantizer &) = delete;

  /// What had to be done differently, or nothing.
  StringRef getNote() const { return note; }

  /// Rounds `weight`, whose columns are in the input's order, to `type`. Given
  /// a `target`, first fits the layer to it. May change `bias` to match.
  /// `fisher` is as for `roundWeight`.
  Weight quantize(Matrix weight, Matrix &bias, RankedTensorType type,
                  ArrayRef<Matrix> target, const Matrix &fisher = {}) const;

private:
  const Recipe &recipe;
  Matrix tokenWeights;
  Precision precision;
  struct Calibration {
    Calibration(const WeightedRows &rows, int64_t width, Precision precision)
        : input(rows), hessian(rows, width, precision) {}

    WeightedRows input;
    Hessian hessian;
  };
  std::optional<Calibration> calibration;
  /// Of the damped inverse Hessian; empty if there is none.
  Matrix inverseFactor;
  StringRef note;
};

} // namespace mlir::rptq

#endif // RPTQ_LIB_QUANTIZE_LAYERQUANTIZER_H
