//===- Decoder.h - The IR of a pre-norm decoder ---------------------------===//

#ifndef RPTQ_LIB_IMPORT_DECODER_H
#define RPTQ_LIB_IMPORT_DECODER_H

#include "rptq/Dialect/RPTQ/IR/RPTQOps.h"
#include "rptq/Model/Model.h"

namespace mlir::rptq {

/// A decoder with learned positions, in terms that no family owns.
struct DecoderConfig {
  /// 1 / sqrt(head size).
  float getUsualAttentionScale() const {
    return std::sqrt(static_cast<float>(heads) /
                     static_cast<float>(hiddenSize));
  }

  int64_t vocabularySize = 0;
  int64_t contextLength = 0;
  int64_t hiddenSize = 0;
  int64_t ffnSize = 0;
  int64_t heads = 0;
  /// What each block multiplies Q.K by.
  SmallVector<float> attentionScales;
  Activation activation = Activation::Relu;
  float epsilon = 1e-5F;
  bool hasFinalNorm = true;
  bool isHeadTied = true;
  std::optional<int64_t> endToken;
};

/// The parameters are `embedding`, `positions`, `head.weight` unless it is
/// tied, and the `weight` and `bias` of `final_norm` and of `blocks.N.`
/// followed by `attention_norm`, `query`, `key`, `value`, `output`, `ffn_norm`,
/// `fc1` and `fc2`.
OwningOpRef<ModuleOp> buildDecoder(const DecoderConfig &config,
                                   MLIRContext *context);

} // namespace mlir::rptq

#endif // RPTQ_LIB_IMPORT_DECODER_H
