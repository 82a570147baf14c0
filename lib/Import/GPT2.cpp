//===- GPT2.cpp - The GPT-2 family ----------------------------------------===//

#include "Family.h"

#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::rptq;

static DecoderConfig readGPT2Config(ConfigReader &config) {
  config.require("add_cross_attention", false);
  DecoderConfig decoder;
  decoder.vocabularySize = config.getSize("vocab_size", 50257);
  decoder.contextLength = config.getSize("n_positions", 1024);
  decoder.hiddenSize = config.getSize("n_embd", 768);
  decoder.ffnSize = config.getSize("n_inner", 4 * decoder.hiddenSize);
  decoder.splitIntoHeads(config.getSize("n_head", 12));
  decoder.activation = config.getActivation("activation_function", "gelu_new");
  decoder.epsilon = config.get("layer_norm_epsilon", 1e-5F);
  decoder.endTokens = config.getTokens("eos_token_id", 50256);
  decoder.isHeadTied = config.get("tie_word_embeddings", true);

  float scale = config.get("scale_attn_weights", true)
                    ? decoder.getUsualAttentionScale()
                    : 1;
  bool shrinks = config.get("scale_attn_by_inverse_layer_idx", false);
  for (int64_t block : llvm::seq(config.getLayers("n_layer", 12)))
    decoder.attentionScales.push_back(
        shrinks ? scale / static_cast<float>(block + 1) : scale);
  return decoder;
}

static Expected<LazyTensor> findGPT2Parameter(const Checkpoint &checkpoint,
                                              ParameterName name,
                                              ArrayRef<int64_t> shape) {
  if (name.layer == "positions")
    return checkpoint.find("wpe.weight", shape);
  if (name.layer == "final_norm")
    return checkpoint.find("ln_f." + name.part, shape);

  StringRef layer = llvm::StringSwitch<StringRef>(name.layer)
                        .Case("attention_norm", "ln_1")
                        .Case("output", "attn.c_proj")
                        .Case("ffn_norm", "ln_2")
                        .Case("fc1", "mlp.c_fc")
                        .Case("fc2", "mlp.c_proj")
                        .Default("attn.c_attn");
  // Weights are stored as [in, out], with Q, K and V side by side.
  int64_t channels = shape.front();
  int64_t third = llvm::StringSwitch<int64_t>(name.layer)
                      .Case("key", 1)
                      .Case("value", 2)
                      .Default(0);
  SmallVector<int64_t> stored(llvm::reverse(shape));
  if (layer == "attn.c_attn")
    stored.back() *= 3;
  bool isMatrix = shape.size() == 2;
  return deriveTensor(
      checkpoint.find("h." + name.block + "." + layer + "." + name.part,
                      stored),
      shape, [=](Matrix values) {
        if (values.columns() != channels)
          values =
              values.gatherColumns(getIndexRange(third * channels, channels));
        return isMatrix ? values.transposed() : values;
      });
}

Family rptq::getGPT2Family() {
  static constexpr StringLiteral kPrefixes[] = {"transformer."};
  static constexpr StringLiteral kNames[] = {"gpt2"};
  return {kNames, kPrefixes, "wte.weight", readGPT2Config, findGPT2Parameter};
}
