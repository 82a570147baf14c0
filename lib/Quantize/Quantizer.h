//===- Quantizer.h - Build the quantized function, op by op ---------------===//
//
// Each new op is evaluated at once, so every choice is made on the activations
// that the quantized model will really see.
//
//===----------------------------------------------------------------------===//

#ifndef RPTQ_LIB_QUANTIZE_QUANTIZER_H
#define RPTQ_LIB_QUANTIZE_QUANTIZER_H

#include "LayerQuantizer.h"
#include "Sites.h"
#include "Stream.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::rptq {

class Quantizer {
public:
  /// Adds the quantized form of the ops of `source` to the end of `result`.
  Quantizer(Block &source, Block &result, Model &model, const Scheme &scheme,
            const Recipe &recipe, ArrayRef<Tokens> samples);

  /// Forgets all that only the block before needed.
  void startBlock(uint64_t seed);
  Error convert(Operation *op);

  // Between blocks, these are all that is carried on.
  IRMapping mapping;
  /// The float model's activations: of the first sample alone, unless the
  /// recipe needs more.
  Stream exact;
  /// The quantized model's.
  Stream rounded;

private:
  Error build(Operation *op);
  Operation *clone(Operation *op);
  Error run(Operation *built, Operation *source);
  Error buildSite(Value source, Site site, const SitePlan &plan);
  Error buildAttention(AttentionOp op);
  Error buildLinear(LinearOp op);
  void buildTable(EmbeddingOp op);
  unsigned getWeightBits(Operation *op) const;
  void roundLayer(LinearOp op, RankedTensorType type);
  std::vector<Matrix> getResidualTarget(LinearOp op, AddOp add,
                                        Matrix &factors) const;
  void shareTable(Value source, Value table);

  Model &model;
  const Scheme &scheme;
  const Recipe &recipe;
  OpBuilder builder;
  SitePlanner planner;
  /// The width of a linear layer's weights, or of an attention's keys.
  DenseMap<Operation *, unsigned> allotted;
  struct Prepared {
    Value value;
    SitePlan plan;
  };
  /// What products read for a float value. Other users, such as a residual add,
  /// go by `mapping`.
  DenseMap<Value, Prepared> sites;
  /// For the input of the latest layer, which the next may share.
  std::optional<LayerQuantizer> layers;
};

} // namespace mlir::rptq

#endif // RPTQ_LIB_QUANTIZE_QUANTIZER_H
