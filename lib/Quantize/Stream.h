//===- Stream.h - All samples, one op at a time ---------------------------===//

#ifndef RPTQ_LIB_QUANTIZE_STREAM_H
#define RPTQ_LIB_QUANTIZE_STREAM_H

#include "rptq/Interpreter/Interpreter.h"
#include "rptq/Quantize/Calibration.h"

namespace mlir::rptq {

/// The live activations of every calibration sample, as they pass through a
/// model. Only the current op's weights are ever in memory.
class Stream {
public:
  Stream(Value input, ArrayRef<Tokens> samples, const TensorStore &weights);

  /// Evaluates `op` on each sample. Fails if a result is not finite.
  Error evaluate(Operation *op);

  /// The activations of `value`, a matrix for each sample.
  ArrayRef<Matrix> operator[](Value value) const { return live.at(value); }

  void release(Value value) { live.erase(value); }
  /// Releases the operands of `op` that no later op reads.
  void releaseOperands(Operation *op);

private:
  const TensorStore &weights;
  SmallVector<int64_t> lengths;
  DenseMap<Value, std::vector<Matrix>> live;
};

/// Whether `op` gives the model's result. A head's is too large to keep for all
/// samples, and nothing needs it.
inline bool isHead(Operation *op) {
  return llvm::any_of(op->getUsers(), llvm::IsaPred<func::ReturnOp>);
}

/// The name that the importer gave `op`.
StringRef getLayerName(Operation *op);

} // namespace mlir::rptq

#endif // RPTQ_LIB_QUANTIZE_STREAM_H
