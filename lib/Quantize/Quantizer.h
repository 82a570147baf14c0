//===- Quantizer.h - Build the quantized function, op by op ---------------===//
//
// Each new op is evaluated at once, so every choice is made on the activations
// that the quantized model will really see.
//
//===----------------------------------------------------------------------===//

#ifndef RPTQ_LIB_QUANTIZE_QUANTIZER_H
#define RPTQ_LIB_QUANTIZE_QUANTIZER_H

#include "Layer.h"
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
  /// The float model's activations, if the recipe needs them.
  Stream exact;
  /// The quantized model's.
  Stream rounded;

private:
  Error build(Operation *op);
  Operation *clone(Operation *op);
  Error run(Operation *built, Operation *source);
  Error buildSite(Value source, RankedTensorType type);
  Error buildAttention(AttentionOp op);
  Error buildLinear(LinearOp op);
  void buildTable(EmbeddingOp op);
  std::vector<Matrix> getResidualTarget(LinearOp op, AddOp add,
                                        Matrix &factors) const;
  void shareTable(Value source, Value table);

  Model &model;
  const Scheme &scheme;
  const Recipe &recipe;
  OpBuilder builder;
  SitePlanner planner;
  /// The quantized form of a float value. Users that take floats, such as a
  /// residual add, go by `mapping`.
  DenseMap<Value, Value> sites;
  /// For the input of the latest layer, which the next may share.
  std::optional<LayerQuantizer> layers;
  Value layersInput;
};

} // namespace mlir::rptq

#endif // RPTQ_LIB_QUANTIZE_QUANTIZER_H
