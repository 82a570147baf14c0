//===- Quantizer.h - Build one quantized block, op by op ------------------===//
//
// Each new op is evaluated at once, so every choice is made on the activations
// that the quantized model will really see.
//
//===----------------------------------------------------------------------===//

#ifndef RPTQ_LIB_QUANTIZE_QUANTIZER_H
#define RPTQ_LIB_QUANTIZE_QUANTIZER_H

#include "Stream.h"
#include "mlir/IR/IRMapping.h"
#include "rptq/Quantize/Recipe.h"
#include "rptq/Support/Json.h"
#include "rptq/Support/Progress.h"

namespace mlir::rptq {

/// All that is carried from one block to the next.
struct Frontier {
  /// From the values of the float function to those of the quantized one.
  IRMapping mapping;
  /// The float model's activations: of the first sample alone, unless the
  /// recipe needs more.
  Stream exact;
  /// The quantized model's.
  Stream rounded;
};

/// One block of the float model, and what every way to quantize it shares.
struct BlockTask {
  ArrayRef<Operation *> ops;
  /// With the findings of the survey, if there was one.
  const TensorStore &weights;
  const Scheme &scheme;
  /// The width of a linear layer's weights, or of an attention's keys.
  const DenseMap<Operation *, unsigned> &allotted;
  uint64_t seed;
};

/// A block that is not yet part of the quantized function, and can be dropped.
struct QuantizedBlock {
  Frontier frontier;
  std::unique_ptr<Block> ops = std::make_unique<Block>();
  /// The tensors that it has made or changed.
  TensorStore weights = {};
  /// As in `Model`.
  Json record = Json::object();
  std::vector<std::string> notes = {};
};

/// `onDone` hears of each float op once it is quantized, and may stop the work.
Expected<QuantizedBlock> quantizeBlock(const BlockTask &task,
                                       const Recipe &recipe, Frontier frontier,
                                       function_ref<Error(Operation *)> onDone);

} // namespace mlir::rptq

#endif // RPTQ_LIB_QUANTIZE_QUANTIZER_H
