//===- Stream.h - All samples, one op at a time ---------------------------===//

#ifndef RPTQ_LIB_QUANTIZE_STREAM_H
#define RPTQ_LIB_QUANTIZE_STREAM_H

#include "rptq/Interpreter/Interpreter.h"
#include "rptq/Quantize/Calibration.h"

namespace mlir::rptq {

/// The live activations of every sample, as they pass through a model. Only the
/// current op's weights are ever in memory. A copy shares the activations that
/// there are so far.
class Stream {
public:
  Stream(Value input, ArrayRef<Tokens> calibration, ArrayRef<Tokens> heldOut);

  /// Evaluates `op` on each sample, and lets go of that sample's part of the
  /// values that are `spent`. Fails if a result is not finite.
  Error evaluate(Operation *op, const TensorStore &weights,
                 ArrayRef<Value> spent,
                 Precision precision = Precision::Float32);

  /// The activations of `value`, a matrix for each calibration sample.
  ArrayRef<Matrix> operator[](Value value) const {
    return ArrayRef(*live.at(value)).drop_back(numHeldOut);
  }
  ArrayRef<Matrix> getHeldOut(Value value) const {
    return ArrayRef(*live.at(value)).take_back(numHeldOut);
  }
  /// The activations of `value` for all samples, without a copy.
  std::vector<Matrix> take(Value value) && {
    return std::move(*live.at(value));
  }
  /// A copy that has no calibration samples.
  Stream keepHeldOut() const;

  /// Adds the live activations to `store`, under `name` and each value's place
  /// in `values`. The tensors refer to this stream.
  void save(StringRef name, ArrayRef<Value> values, TensorStore &store) const;
  void restore(StringRef name, ArrayRef<Value> values,
               const TensorStore &store);

private:
  using Activations = std::vector<Matrix>;

  /// The held-out samples come last.
  SmallVector<int64_t> lengths;
  size_t numHeldOut;
  DenseMap<Value, std::shared_ptr<Activations>> live;
};

/// How many of `count` samples to work on at once, each on a thread. That keeps
/// a few threads busier than sharing each op among them does.
size_t countSamplesAtOnce(size_t count);

/// Calls `work` for each of the samples `first` to `last`, in parallel.
/// Returns the error of the first that fails.
Error workAtOnce(size_t first, size_t last, function_ref<Error(size_t)> work);

/// The operands of `op` that no later op reads.
SmallVector<Value> getSpentOperands(Operation *op);

/// Evaluates `op` on a whole sequence. Fails if the result is not finite.
Expected<Matrix> evaluateOnSample(Operation *op,
                                  function_ref<const Matrix &(Value)> lookUp,
                                  int64_t length, Precision precision);

} // namespace mlir::rptq

#endif // RPTQ_LIB_QUANTIZE_STREAM_H
