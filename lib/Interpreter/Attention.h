//===- Attention.h - The meaning of rptq.attention ------------------------===//

#ifndef RPTQ_LIB_INTERPRETER_ATTENTION_H
#define RPTQ_LIB_INTERPRETER_ATTENTION_H

#include "rptq/Interpreter/Interpreter.h"

namespace mlir::rptq {

/// Attends from `queries`, the last rows of a sequence, to all of `history`.
Matrix attend(AttentionOp op, const Matrix &queries,
              const SequenceHistory::KeysAndValues &history);

/// The gradients of a whole sequence's float queries, keys and values, given
/// that of its result.
std::array<Matrix, 3> backpropagateAttention(AttentionOp op,
                                             const Matrix &queries,
                                             const Matrix &keys,
                                             const Matrix &values,
                                             const Matrix &gradient);

} // namespace mlir::rptq

#endif // RPTQ_LIB_INTERPRETER_ATTENTION_H
