//===- GPTQ.h - Round a weight by clusters --------------------------------===//

#ifndef RPTQ_LIB_QUANTIZE_GPTQ_H
#define RPTQ_LIB_QUANTIZE_GPTQ_H

#include "rptq/Model/Weight.h"

namespace mlir::rptq {

/// Rounds `values` to `type`, with a grid for each row and cluster.
///
/// Given the `factor` of the inverse Hessian, as `DiagonalBlocks`, this is GPTQ
/// (Frantar et al. 2022): columns are rounded from left to right, and each
/// one's error is made up for by those that remain. With an empty factor, it
/// rounds to nearest. `clips` tries narrower grids too, and keeps the one with
/// the least error.
///
/// Given the `fisher` information of the layer's result, as `DiagonalBlocks`,
/// the same is done down each column: a row's error is made up for by the rows
/// of its block that remain, as in YAQA (Tseng et al. 2025).
Weight roundWeight(const Matrix &values, RankedTensorType type,
                   const Matrix &factor, bool clips, const Matrix &fisher = {});

} // namespace mlir::rptq

#endif // RPTQ_LIB_QUANTIZE_GPTQ_H
