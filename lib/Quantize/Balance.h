//===- Balance.h - Make a float model easier to round ---------------------===//

#ifndef RPTQ_LIB_QUANTIZE_BALANCE_H
#define RPTQ_LIB_QUANTIZE_BALANCE_H

#include "Stream.h"

namespace mlir::rptq {

/// Rewrites the weights of a model, without changing what it computes, so that
/// norms, keys and values have no mean and the channels of a head are alike in
/// size. Every linear layer, and every RoPE of a key, must have a bias of its
/// own.
class Balancer {
public:
  Balancer(Value input, ArrayRef<Tokens> samples, TensorStore &weights)
      : original(weights), stream(input, samples, original), weights(weights) {}

  /// Takes the ops in order. It edits the weights of the op's block alone.
  Error visit(Operation *op);

  const TensorStore original;
  Stream stream;

private:
  TensorStore &weights;
};

} // namespace mlir::rptq

#endif // RPTQ_LIB_QUANTIZE_BALANCE_H
