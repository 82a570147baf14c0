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

  /// Evaluates `op` on each sample, and lets go of that sample's part of the
  /// values that are `spent`. Fails if a result is not finite.
  Error evaluate(Operation *op, ArrayRef<Value> spent);
  /// The same, where the operands that no later op reads are spent.
  Error evaluate(Operation *op);

  /// The activations of `value`, a matrix for each sample.
  ArrayRef<Matrix> operator[](Value value) const { return live.at(value); }

  /// Adds the live activations to `store`, under `name` and each value's place
  /// in `values`. The tensors refer to this stream.
  void save(StringRef name, ArrayRef<Value> values, TensorStore &store) const;
  void restore(StringRef name, ArrayRef<Value> values,
               const TensorStore &store);

private:
  const TensorStore &weights;
  SmallVector<int64_t> lengths;
  DenseMap<Value, std::vector<Matrix>> live;
};

/// Evaluates `op` on a whole sequence. Fails if the result is not finite.
Expected<Matrix> evaluateOnSample(Operation *op,
                                  function_ref<const Matrix &(Value)> lookUp,
                                  int64_t length);

} // namespace mlir::rptq

#endif // RPTQ_LIB_QUANTIZE_STREAM_H
