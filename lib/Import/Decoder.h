//===- Decoder.h - The IR of a decoder ------------------------------------===//

#ifndef RPTQ_LIB_IMPORT_DECODER_H
#define RPTQ_LIB_IMPORT_DECODER_H

#include "rptq/Dialect/RPTQ/IR/RPTQOps.h"
#include "rptq/Model/Model.h"

namespace mlir::rptq {

/// A decoder, in terms that no family owns.
struct DecoderConfig {
  /// Sets the heads, for a family in which they split the hidden channels.
  void splitIntoHeads(int64_t count) {
    heads = keyHeads = count;
    headSize = hiddenSize / count;
  }
  float getUsualAttentionScale() const {
    return 1 / std::sqrt(static_cast<float>(headSize));
  }

  int64_t vocabularySize = 0;
  int64_t contextLength = 0;
  int64_t hiddenSize = 0;
  /// Of the table and the head, if they are projected; otherwise 0.
  int64_t embeddingSize = 0;
  int64_t ffnSize = 0;
  int64_t heads = 0;
  int64_t keyHeads = 0;
  int64_t headSize = 0;
  /// What each block multiplies Q.K by.
  SmallVector<float> attentionScales;
  /// Those of RoPE. With none, positions are learned.
  SmallVector<float> frequencies;
  Activation activation = Activation::Relu;
  bool isGated = false;
  float epsilon = 1e-5F;
  bool isRMS = false;
  /// Otherwise each norm comes after a residual add, and feeds the next.
  bool normsComeFirst = true;
  bool hasFinalNorm = true;
  bool isHeadTied = true;
  SmallVector<int32_t> endTokens;
};

/// The parameters are `embedding`, `positions`, the `weight` of `head`,
/// `project_in` and `project_out`, and the `weight` and `bias` of `final_norm`
/// and of `blocks.N.` followed by `attention_norm`, `query`, `key`, `value`,
/// `output`, `ffn_norm`, `gate`, `fc1` and `fc2`; each if the config calls for
/// it.
OwningOpRef<ModuleOp> buildDecoder(const DecoderConfig &config,
                                   MLIRContext *context);

} // namespace mlir::rptq

#endif // RPTQ_LIB_IMPORT_DECODER_H
