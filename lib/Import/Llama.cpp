//===- Llama.cpp - Llama, and Mistral and Qwen2, which are like it --------===//

#include "Family.h"

#include "llvm/ADT/StringSwitch.h"

#include <numbers>

using namespace mlir;
using namespace mlir::rptq;

namespace {
/// What `transformers` assumes where a config is silent.
struct Defaults {
  int64_t vocabularySize;
  int64_t ffnSize;
  int64_t contextLength;
  /// 0 for as many as there are query heads.
  int64_t keyHeads;
};
} // namespace

static std::string getKind(const ConfigReader &config) {
  return config["model_type"];
}

/// Llama 3 slows the low frequencies, keeps the high ones, and blends between.
static double scaleAsLlama3(const Json &rope, double frequency) {
  double low = rope.at("low_freq_factor");
  double high = rope.at("high_freq_factor");
  double context = rope.at("original_max_position_embeddings");
  double turns = context * frequency / (2 * std::numbers::pi);
  double kept = std::clamp((turns - low) / (high - low), 0.0, 1.0);
  return std::lerp(frequency / rope.at("factor").get<double>(), frequency,
                   kept);
}

static SmallVector<float> readFrequencies(ConfigReader &config,
                                          int64_t headSize) {
  // Older configs have `rope_theta` beside `rope_scaling`; newer ones have both
  // inside `rope_parameters`.
  Json rope = Json::object();
  for (const char *key : {"rope_parameters", "rope_scaling"})
    if (config.has(key))
      rope.update(config[key]);
  ConfigReader own(rope);
  double base = own.get("rope_theta", config.get("rope_theta", 10000.0));
  auto type = own.get("rope_type", own.get<std::string>("type", "default"));
  if (!llvm::is_contained({"default", "linear", "llama3"}, type))
    config.fail(llvm::formatv("the RoPE type '{0}' is not supported", type));
  if (own.get("partial_rotary_factor",
              config.get("partial_rotary_factor", 1.0)) != 1)
    config.fail("'partial_rotary_factor' is not supported");
  if (llvm::any_of(rope, std::mem_fn(&Json::is_object)))
    config.fail("'rope_parameters' by type of layer are not supported");
  config.require("rope_interleaved", false);
  if (headSize % 2 != 0)
    config.fail(
        llvm::formatv("RoPE cannot pair the {0} channels of a head", headSize));

  SmallVector<float> frequencies;
  for (int64_t channel = 0; channel < headSize; channel += 2) {
    double frequency = std::pow(base, -static_cast<double>(channel) /
                                          static_cast<double>(headSize));
    if (type == "linear")
      frequency /= rope.at("factor").get<double>();
    else if (type == "llama3")
      frequency = scaleAsLlama3(rope, frequency);
    if (std::isnan(frequency) || frequency < 0 || frequency > 4)
      config.fail("RoPE's base or factors are out of range");
    frequencies.push_back(static_cast<float>(std::clamp(frequency, 0.0, 4.0)));
  }
  return frequencies;
}

/// A window as long as the context never hides anything.
static void refuseSlidingWindow(ConfigReader &config,
                                const DecoderConfig &decoder) {
  std::string kind = getKind(config);
  bool slides = kind == "mistral";
  if (kind == "qwen2" && config.get("use_sliding_window", false))
    slides =
        config.has("layer_types")
            ? llvm::is_contained(config["layer_types"], "sliding_attention")
            : config.get("max_window_layers", 28.0) <
                  static_cast<double>(decoder.attentionScales.size());
  if (!slides ||
      (config.mentions("sliding_window") && !config.has("sliding_window")))
    return;
  if (int64_t window = config.getSize("sliding_window", 4096);
      window < decoder.contextLength)
    config.fail(llvm::formatv(
        "'sliding_window' = {0} is not supported in a context of {1}; with "
        "'max_position_embeddings' = {0} it never applies",
        window, decoder.contextLength));
}

static DecoderConfig readLlamaConfig(ConfigReader &config) {
  Defaults defaults = llvm::StringSwitch<Defaults>(getKind(config))
                          .Case("mistral", {32000, 14336, 131072, 8})
                          .Case("qwen2", {151936, 22016, 32768, 32})
                          .Default({32000, 11008, 2048, 0});
  DecoderConfig decoder;
  decoder.vocabularySize =
      config.getSize("vocab_size", defaults.vocabularySize);
  decoder.contextLength =
      config.getSize("max_position_embeddings", defaults.contextLength);
  decoder.hiddenSize = config.getSize("hidden_size", 4096);
  decoder.ffnSize = config.getSize("intermediate_size", defaults.ffnSize);
  decoder.heads = config.getSize("num_attention_heads", 32);
  bool hasOwnDefault =
      defaults.keyHeads != 0 && !config.mentions("num_key_value_heads");
  decoder.keyHeads = config.getSize(
      "num_key_value_heads", hasOwnDefault ? defaults.keyHeads : decoder.heads);
  decoder.headSize =
      config.getSize("head_dim", decoder.hiddenSize / decoder.heads);
  if (decoder.heads % decoder.keyHeads != 0)
    config.fail(llvm::formatv("{0} key heads do not divide {1} heads",
                              decoder.keyHeads, decoder.heads));
  if (decoder.heads * decoder.headSize > kLargestDimension)
    config.fail(llvm::formatv("the heads have more than {0} channels",
                              kLargestDimension));

  decoder.attentionScales.assign(config.getLayers("num_hidden_layers", 32),
                                 decoder.getUsualAttentionScale());
  decoder.frequencies =
      readFrequencies(config, std::min<int64_t>(decoder.headSize, 4096));
  if (decoder.headSize > 4096)
    config.fail("a head has more than 4096 channels");
  decoder.activation = config.getActivation("hidden_act", "silu");
  decoder.isGated = decoder.isRMS = true;
  decoder.epsilon = config.get("rms_norm_eps", 1e-6F);
  decoder.isHeadTied = config.get("tie_word_embeddings", false);
  decoder.endTokens = config.getTokens(
      "eos_token_id", getKind(config) == "qwen2" ? ArrayRef<int32_t>() : 2);
  refuseSlidingWindow(config, decoder);
  return decoder;
}

static bool hasBias(const ConfigReader &config, StringRef layer) {
  // No key of Qwen2's config announces its biases.
  if (getKind(config) == "qwen2")
    return llvm::is_contained({"query", "key", "value"}, layer);
  if (getKind(config) == "mistral" || layer.ends_with("norm"))
    return false;
  bool isInFFN = llvm::is_contained({"gate", "fc1", "fc2"}, layer);
  return config.get(isInFFN ? "mlp_bias" : "attention_bias", false);
}

static Expected<LazyTensor> findLlamaParameter(const Checkpoint &checkpoint,
                                               ParameterName name,
                                               ArrayRef<int64_t> shape) {
  if (name.part == "bias" && !hasBias(checkpoint.config, name.layer))
    return getNeutralVector(name, shape);
  if (name.layer == "final_norm")
    return checkpoint.find("norm.weight", shape);
  StringRef layer = llvm::StringSwitch<StringRef>(name.layer)
                        .Case("attention_norm", "input_layernorm")
                        .Case("query", "self_attn.q_proj")
                        .Case("key", "self_attn.k_proj")
                        .Case("value", "self_attn.v_proj")
                        .Case("output", "self_attn.o_proj")
                        .Case("ffn_norm", "post_attention_layernorm")
                        .Case("gate", "mlp.gate_proj")
                        .Case("fc1", "mlp.up_proj")
                        .Default("mlp.down_proj");
  return checkpoint.find("layers." + name.block + "." + layer + "." + name.part,
                         shape);
}

Family rptq::getLlamaFamily() {
  static constexpr StringLiteral kNames[] = {"llama", "mistral", "qwen2"};
  static constexpr StringLiteral kPrefixes[] = {"model."};
  return {kNames, kPrefixes, "embed_tokens.weight", readLlamaConfig,
          findLlamaParameter};
}
