//===- Linear.h - What every linear kernel needs --------------------------===//

#ifndef RPTQ_CODEGEN_COMMON_LINEAR_H
#define RPTQ_CODEGEN_COMMON_LINEAR_H

#include "rptq/Codegen/Common/Program.h"

namespace mlir::rptq {

struct LinearShape {
  /// Passes "weight", "bias", "input", "result" and any "multiplier" and
  /// "residual". The bias fills whole panels, and makes up for the input's zero
  /// points.
  static LinearShape get(LinearOp op, const Operand &result,
                         Arguments &arguments, ProgramBuilder &builder);

  /// Applies the activation, multiplier and residual to the lanes from
  /// `channel`.
  Expr finish(Frame &frame, const Expr &row, const Expr &channel,
              Expr total) const;

  bool operator==(const LinearShape &) const = default;

  DotInstruction dot;
  RowLayout input;
  PanelLayout weight;
  /// The clusters of the weight, which a float input does not have.
  RowLayout columns;
  RowLayout result;
  std::optional<Activation> activation;
  std::optional<RowLayout> multiplier = {};
  std::optional<RowLayout> residual = {};
};

} // namespace mlir::rptq

#endif // RPTQ_CODEGEN_COMMON_LINEAR_H
