//===- Import.cpp - Checkpoints to float IR -------------------------------===//

#include "rptq/Import/Import.h"

#include "Family.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"

#include <set>

using namespace mlir;
using namespace mlir::rptq;

static constexpr const char *kHead = "lm_head.weight";
static constexpr const char *kConfigFile = "config.json";
static constexpr const char *kAdapterFile = "adapter_config.json";

bool rptq::isCheckpoint(const Path &path) {
  return pathExists(path / kConfigFile) || pathExists(path / kAdapterFile);
}

static Error readShards(const Path &index,
                        function_ref<Error(const Path &)> read) {
  return readJson(index, [&](const Json &json) -> Error {
    std::set<std::string> shards;
    for (const Json &shard : json.at("weight_map"))
      shards.insert(shard.get<std::string>());
    for (const std::string &shard : shards) {
      if (StringRef(shard).contains('/'))
        return makeError("{0} names a shard outside its folder: {1}",
                         index.string(), shard);
      if (Error error = read(index.parent_path() / shard))
        return error;
    }
    return Error::success();
  });
}

/// Adds to `files` those that it reads.
static Error readTensors(const Path &folder, TensorStore &tensors,
                         std::vector<Path> &files) {
  for (auto [name, readFormat] :
       {std::pair("model.safetensors", &readSafetensors),
        std::pair("pytorch_model.bin", &readTorchFile)}) {
    auto read = [&](const Path &file) {
      return readFormat(files.emplace_back(file), tensors);
    };
    if (pathExists(folder / name))
      return read(folder / name);
    if (Path index = (folder / name) += ".index.json"; pathExists(index))
      return readShards(index, read);
  }
  return makeError(
      "{0} has no weights: neither model.safetensors nor pytorch_model.bin",
      folder.string());
}

/// A block's tensor that the config does not call for means that the two do not
/// belong together, or that the model has a part that is not implemented.
static Error checkAllUsed(const Checkpoint &checkpoint) {
  for (StringRef name : llvm::make_first_range(checkpoint.tensors)) {
    bool isInBlock = name.starts_with("layers.") || name.starts_with("h.");
    bool isBuffer = name.ends_with(".attn.bias") ||
                    name.ends_with(".masked_bias") ||
                    name.ends_with(".inv_freq");
    if (isInBlock && !isBuffer && !checkpoint.used.contains(name))
      return makeError("the config has no use for tensor '{0}'", name);
  }
  return Error::success();
}

/// A tied table may be stored under either name, or both.
static Expected<LazyTensor> findTiedTable(const Checkpoint &checkpoint,
                                          StringRef name,
                                          ArrayRef<int64_t> shape) {
  if (!checkpoint.tensors.contains(kHead))
    return checkpoint.find(name, shape);
  Expected<LazyTensor> head = checkpoint.find(kHead, shape);
  if (!head || !checkpoint.tensors.contains(name.str()))
    return head;
  Expected<LazyTensor> table = checkpoint.find(name, shape);
  // As bits, so that a NaN is left for the check that names it.
  auto isSame = [](float a, float b) {
    return std::bit_cast<int32_t>(a) == std::bit_cast<int32_t>(b);
  };
  if (table && !llvm::equal(table->loadFloats().flat(),
                            head->loadFloats().flat(), isSame))
    return makeError(
        "'tie_word_embeddings' is true, but '{0}' and '{1}' differ", name,
        kHead);
  return table;
}

static ParameterName splitName(StringRef name) {
  ParameterName parts;
  if (name.consume_front("blocks."))
    std::tie(parts.block, name) = name.split('.');
  std::tie(parts.layer, parts.part) = name.split('.');
  return parts;
}

/// Gives each parameter of `model` its tensor from the checkpoint in `folder`.
static Error attachWeights(const Path &folder, const Family &family,
                           const ConfigReader &config, bool isHeadTied,
                           Model &model) {
  TensorStore stored;
  if (Error error = readTensors(folder, stored, model.weightFiles))
    return error;
  Checkpoint checkpoint = {config};
  for (auto &[key, tensor] : stored) {
    StringRef name = key;
    for (StringRef prefix : family.prefixes)
      name.consume_front(prefix);
    checkpoint.tensors[name.str()] = std::move(tensor);
  }

  auto function = *model.module->getOps<func::FuncOp>().begin();
  for (ParameterOp op : function.getOps<ParameterOp>()) {
    ParameterName name = splitName(op.getName());
    ArrayRef<int64_t> shape = op.getType().getShape();
    Expected<LazyTensor> tensor =
        name.layer == "head" ? checkpoint.find(kHead, shape)
        : name.layer != "embedding"
            ? family.findParameter(checkpoint, name, shape)
        : isHeadTied ? findTiedTable(checkpoint, family.embedding, shape)
                     : checkpoint.find(family.embedding, shape);
    if (!tensor)
      return llvm::createFileError(folder.string(), tensor.takeError());
    model.weights[op.getName().str()] = std::move(*tensor);
  }
  if (Error error = checkAllUsed(checkpoint))
    return llvm::createFileError(folder.string(), std::move(error));
  model.sourceFolder = folder;
  return Error::success();
}

static Expected<Family> findFamily(StringRef name) {
  SmallVector<StringRef> known;
  for (const Family &family :
       {getGPT2Family(), getLlamaFamily(), getOPTFamily()}) {
    if (llvm::is_contained(family.names, name))
      return family;
    llvm::append_range(known, family.names);
  }
  return makeError("unsupported architecture '{0}'; supported are {1}", name,
                   llvm::join(known, ", "));
}

/// A chat model often lists its end of turn only there.
static Error addGenerationEnds(const Path &folder, DecoderConfig &decoder) {
  Path file = folder / "generation_config.json";
  if (!pathExists(file))
    return Error::success();
  return readJson(file, [&](const Json &json) {
    for (int32_t token : ConfigReader(json).getTokens("eos_token_id", {}))
      if (!llvm::is_contained(decoder.endTokens, token))
        decoder.endTokens.push_back(token);
    return Error::success();
  });
}

static DecoderConfig readConfig(const Family &family, ConfigReader &config) {
  if (config.has("quantization_config"))
    config.fail("'quantization_config' says that it is already quantized");
  if (config.has("auto_map"))
    config.fail("'auto_map' says that the model has code of its own");
  config.require("is_causal", true);
  DecoderConfig decoder = family.readConfig(config);
  if (decoder.frequencies.empty() && decoder.hiddenSize % decoder.heads != 0)
    config.fail(llvm::formatv("{0} heads do not divide {1} channels",
                              decoder.heads, decoder.hiddenSize));
  if (!std::isnormal(decoder.epsilon) || decoder.epsilon < 0)
    config.fail("the norm's epsilon is not positive");
  return decoder;
}

Expected<Model> rptq::importCheckpoint(const Path &path, MLIRContext *context) {
  bool hasWeights = llvm::sys::fs::is_directory(path.string());
  // `transformers` would apply it, so the base weights are another model.
  if (hasWeights && pathExists(path / kAdapterFile))
    return makeError("{0} holds a PEFT adapter ({1}); merge it into its base "
                     "model first, with merge_and_unload()",
                     path.string(), kAdapterFile);
  Path configFile = hasWeights ? path / kConfigFile : path;
  Model model;
  if (Error error = readJson(configFile, [&](const Json &json) -> Error {
        Expected<Family> family =
            findFamily(json.at("model_type").get<std::string>());
        if (!family)
          return family.takeError();
        ConfigReader config(json);
        DecoderConfig decoder = readConfig(*family, config);
        if (!config.getFault().empty())
          return makeError("{0}: {1}", configFile.string(), config.getFault());
        if (hasWeights)
          if (Error error = addGenerationEnds(path, decoder))
            return error;
        llvm::erase_if(decoder.endTokens, [&](int32_t token) {
          return token >= decoder.vocabularySize;
        });
        model.module = buildDecoder(decoder, context);
        if (!hasWeights)
          return Error::success();
        return attachWeights(path, *family, config, decoder.isHeadTied, model);
      }))
    return error;
  return model;
}
