//===- Interpreter.h - What each op means ---------------------------------===//
//
// The interpreter is the float baseline, the engine of calibration and the
// oracle of every back end. Each value is a matrix of the real numbers that it
// stands for, with its columns as they lie; indices are one column.
//
//===----------------------------------------------------------------------===//

#ifndef RPTQ_INTERPRETER_INTERPRETER_H
#define RPTQ_INTERPRETER_INTERPRETER_H

#include "rptq/Dialect/RPTQ/IR/RPTQOps.h"
#include "rptq/Interpreter/MatrixProduct.h"
#include "rptq/Model/Model.h"

namespace mlir::rptq {

/// What a `!rptq.cache` holds for one sequence.
struct SequenceHistory {
  struct KeysAndValues {
    Matrix keys;
    Matrix values;
  };

  /// The tokens before the rows that are being evaluated.
  int64_t length = 0;
  DenseMap<Operation *, KeysAndValues> byAttention;
};

/// Evaluates `op`, which is not a weight, on `rows` consecutive tokens of one
/// sequence. `lookUp` gives its tensor operands. `precision` is that of a
/// linear layer's product. It makes no types or attributes, so threads may call
/// it at once.
Matrix evaluate(Operation *op, function_ref<const Matrix &(Value)> lookUp,
                int64_t rows, SequenceHistory &history,
                Precision precision = Precision::Float32);

/// What `rptq.hadamard` does to a row. It is its own inverse.
void applyHadamard(MutableArrayRef<float> row, size_t size);

Matrix toIndexColumn(ArrayRef<int32_t> indices);

/// Runs a whole model. It keeps weights as floats in up to half of the free
/// memory, and reads the others whenever they are used.
class Interpreter {
public:
  static Expected<Interpreter> create(Model model);

  const ModelSignature &getSignature() const { return signature; }

  /// The next rows of a sequence, of which the last `wanted` have their results
  /// returned.
  struct Request {
    SequenceHistory *history;
    int64_t rows;
    int64_t wanted;
  };

  /// `input` has the rows of all requests in turn, which must be in range.
  Matrix run(Matrix input, ArrayRef<Request> requests) const;

private:
  Interpreter(Model model, ModelSignature signature);

  Model model;
  ModelSignature signature;
  DenseMap<Value, Matrix> weights;
};

/// Whether no op after `user` in its block reads `value`.
bool isLastUse(Value value, Operation *user);

} // namespace mlir::rptq

#endif // RPTQ_INTERPRETER_INTERPRETER_H
