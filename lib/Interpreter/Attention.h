//===- Attention.h - The meaning of rptq.attention ------------------------===//

#ifndef RPTQ_LIB_INTERPRETER_ATTENTION_H
#define RPTQ_LIB_INTERPRETER_ATTENTION_H

#include "rptq/Interpreter/Interpreter.h"

namespace mlir::rptq {

/// Attends from `queries`, the last rows of a sequence, to all of `history`.
Matrix attend(AttentionOp op, const Matrix &queries,
              const SequenceHistory::KeysAndValues &history);

} // namespace mlir::rptq

#endif // RPTQ_LIB_INTERPRETER_ATTENTION_H
