//===- OPT.cpp - The OPT family -------------------------------------------===//

#include "Family.h"

#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::rptq;

/// Position `p` is row `p + 2` of the stored table.
static constexpr int64_t kPositionOffset = 2;

static DecoderConfig readOPTConfig(ConfigReader &config) {
  DecoderConfig decoder;
  decoder.vocabularySize = config.getSize("vocab_size", 50272);
  decoder.contextLength = config.getSize("max_position_embeddings", 2048);
  decoder.hiddenSize = config.getSize("hidden_size", 768);
  decoder.ffnSize = config.getSize("ffn_dim", 3072);
  decoder.splitIntoHeads(config.getSize("num_attention_heads", 12));
  decoder.activation = config.getActivation("activation_function", "relu");
  decoder.normsComeFirst = config.get("do_layer_norm_before", true);
  decoder.hasFinalNorm =
      decoder.normsComeFirst && !config.get("_remove_final_layer_norm", false);
  decoder.endTokens = config.getTokens("eos_token_id", 2);
  decoder.isHeadTied = config.get("tie_word_embeddings", true);
  decoder.attentionScales.assign(config.getLayers("num_hidden_layers", 12),
                                 decoder.getUsualAttentionScale());
  if (int64_t width = config.getSize("word_embed_proj_dim", decoder.hiddenSize);
      width != decoder.hiddenSize)
    decoder.embeddingSize = width;
  return decoder;
}

static Expected<LazyTensor> findOPTParameter(const Checkpoint &checkpoint,
                                             ParameterName name,
                                             ArrayRef<int64_t> shape) {
  if (name.layer == "positions") {
    int64_t rows = shape[0];
    return deriveTensor(checkpoint.find("embed_positions.weight",
                                        {rows + kPositionOffset, shape[1]}),
                        shape, [rows](const Matrix &table) {
                          return table.gatherRows(
                              getIndexRange(kPositionOffset, rows));
                        });
  }

  // A parameter that the config switches off has its neutral value.
  bool isBias = name.part == "bias";
  if (name.layer.ends_with("norm")
          ? !checkpoint.config.get("layer_norm_elementwise_affine", true)
          : isBias && !checkpoint.config.get("enable_bias", true))
    return getNeutralVector(name, shape);

  if (name.layer.starts_with("project"))
    return checkpoint.find(name.layer + ".weight", shape);
  if (name.layer == "final_norm")
    return checkpoint.find("final_layer_norm." + name.part, shape);
  StringRef layer = llvm::StringSwitch<StringRef>(name.layer)
                        .Case("attention_norm", "self_attn_layer_norm")
                        .Case("query", "self_attn.q_proj")
                        .Case("key", "self_attn.k_proj")
                        .Case("value", "self_attn.v_proj")
                        .Case("output", "self_attn.out_proj")
                        .Case("ffn_norm", "final_layer_norm")
                        .Default(name.layer);
  return checkpoint.find("layers." + name.block + "." + layer + "." + name.part,
                         shape);
}

Family rptq::getOPTFamily() {
  static constexpr StringLiteral kPrefixes[] = {"model.decoder.", "decoder."};
  static constexpr StringLiteral kNames[] = {"opt"};
  return {kNames, kPrefixes, "embed_tokens.weight", readOPTConfig,
          findOPTParameter};
}
