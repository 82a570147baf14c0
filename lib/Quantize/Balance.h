//===- Balance.h - Make a float model easier to round ---------------------===//

#ifndef RPTQ_LIB_QUANTIZE_BALANCE_H
#define RPTQ_LIB_QUANTIZE_BALANCE_H

#include "Stream.h"
#include "rptq/Support/Progress.h"

namespace mlir::rptq {

/// Rewrites the weights of `model`, without changing what it computes, so that
/// norms, keys and values have no mean and the channels of a head are alike in
/// size. Every linear layer must have a bias of its own. `progress` advances by
/// the weights of each layer, for each sample.
Error balance(Model &model, const ModelSignature &signature,
              ArrayRef<Tokens> samples, Progress &progress);

/// The name of the parameter that `weight` is.
inline std::string getParameterName(Value weight) {
  return weight.getDefiningOp<ParameterOp>().getName().str();
}

/// The multiply-adds of `op` for one token, where they are worth counting.
inline double getWork(Operation *op) {
  auto linear = dyn_cast<LinearOp>(op);
  return linear && !isHead(op)
             ? static_cast<double>(
                   linear.getWeight().getType().getNumElements())
             : 0;
}

} // namespace mlir::rptq

#endif // RPTQ_LIB_QUANTIZE_BALANCE_H
