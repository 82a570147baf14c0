//===- Balance.h - Make a float model easier to round ---------------------===//
//
// These change parameters, but not what the model computes. Each edit is
// applied whenever its parameter is loaded.
//
//===----------------------------------------------------------------------===//

#ifndef RPTQ_LIB_QUANTIZE_BALANCE_H
#define RPTQ_LIB_QUANTIZE_BALANCE_H

#include "Layers.h"
#include "rptq/Quantize/Scheme.h"
#include "rptq/Support/TensorStore.h"

namespace mlir::rptq {

/// Takes the means out of norms, keys and values, and trades size between the
/// two sides of each product. `weights` must have the findings of a survey,
/// which are kept true. Every linear layer, and every RoPE of a key, must have
/// a bias of its own. It edits the weights of the op's block alone.
void balance(Operation *op, const Scheme &scheme, TensorStore &weights);

/// The KL divergence that rounding will add once `op` is balanced, up to a
/// factor that depends on its bits alone. It must not be balanced yet.
double estimateWeightHarm(LinearOp op, const TensorStore &weights);
double estimateKeyHarm(AttentionOp op, const TensorStore &weights);

/// SmoothQuant (Xiao et al. 2023): gives each channel of the norm, whose
/// results are `samples`, the same range as the columns that read it.
void smooth(LayerNormOp op, ArrayRef<Matrix> samples, TensorStore &weights);

} // namespace mlir::rptq

#endif // RPTQ_LIB_QUANTIZE_BALANCE_H
