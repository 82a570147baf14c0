//===- Import.cpp - Checkpoints to float IR -------------------------------===//

#include "rptq/Import/Import.h"

#include "Family.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"

#include <set>

using namespace mlir;
using namespace mlir::rptq;

static constexpr const char *kConfigFile = "config.json";
static constexpr size_t kMostBlocks = 1024;

bool rptq::isCheckpoint(const Path &path) {
  return pathExists(path / kConfigFile);
}

static Error readTensors(const Path &folder, TensorStore &tensors) {
  Path single = folder / "model.safetensors";
  Path index = folder / "model.safetensors.index.json";
  if (pathExists(single) || !pathExists(index))
    return readSafetensors(single, tensors);

  return readJson(index, [&](const Json &json) -> Error {
    std::set<std::string> shards;
    for (const Json &shard : json.at("weight_map"))
      shards.insert(shard.get<std::string>());
    for (const std::string &shard : shards) {
      if (StringRef(shard).contains('/'))
        return makeError("{0} names a shard outside its folder: {1}",
                         index.string(), shard);
      if (Error error = readSafetensors(folder / shard, tensors))
        return error;
    }
    return Error::success();
  });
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
  if (Error error = readTensors(folder, stored))
    return error;
  Checkpoint checkpoint = {config, {}};
  for (auto &[key, tensor] : stored) {
    StringRef name = key;
    for (StringRef prefix : family.prefixes)
      name.consume_front(prefix);
    checkpoint.tensors[name.str()] = std::move(tensor);
  }

  // A tied table may be stored under either name.
  constexpr const char *kHead = "lm_head.weight";
  StringRef embedding = family.embedding;
  if (isHeadTied && !checkpoint.tensors.contains(embedding.str()) &&
      checkpoint.tensors.contains(kHead))
    embedding = kHead;

  auto function = *model.module->getOps<func::FuncOp>().begin();
  for (ParameterOp op : function.getOps<ParameterOp>()) {
    ParameterName name = splitName(op.getName());
    ArrayRef<int64_t> shape = op.getType().getShape();
    Expected<LazyTensor> tensor =
        name.layer == "embedding" ? checkpoint.find(embedding, shape)
        : name.layer == "head" ? checkpoint.find(kHead, shape)
                               : family.findParameter(checkpoint, name, shape);
    if (!tensor)
      return llvm::createFileError(folder.string(), tensor.takeError());
    model.weights[op.getName().str()] = std::move(*tensor);
  }
  model.sourceFolder = folder;
  return Error::success();
}

static Expected<Family> findFamily(StringRef name) {
  std::array families = {getGPT2Family(), getOPTFamily()};
  for (const Family &family : families)
    if (family.name == name)
      return family;
  return makeError(
      "unsupported architecture '{0}'; supported are {1}", name,
      llvm::join(llvm::map_range(families, std::mem_fn(&Family::name)), ", "));
}

static DecoderConfig readConfig(const Family &family, ConfigReader &config) {
  if (config.has("quantization_config"))
    config.fail("'quantization_config' says that it is already quantized");
  DecoderConfig decoder = family.readConfig(config);
  decoder.isHeadTied = config.get("tie_word_embeddings", true);
  if (decoder.endToken < 0 || decoder.endToken >= decoder.vocabularySize)
    decoder.endToken.reset();
  if (decoder.hiddenSize % decoder.heads != 0)
    config.fail(llvm::formatv("{0} heads do not divide {1} channels",
                              decoder.heads, decoder.hiddenSize));
  if (decoder.attentionScales.size() > kMostBlocks)
    config.fail(llvm::formatv("more than {0} layers", kMostBlocks));
  if (!std::isnormal(decoder.epsilon) || decoder.epsilon < 0)
    config.fail("the norm's epsilon is not positive");
  return decoder;
}

Expected<Model> rptq::importCheckpoint(const Path &path, MLIRContext *context) {
  bool hasWeights = llvm::sys::fs::is_directory(path.string());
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
        model.module = buildDecoder(decoder, context);
        if (!hasWeights)
          return Error::success();
        return attachWeights(path, *family, config, decoder.isHeadTied, model);
      }))
    return error;
  return model;
}
