//===- Decoder.cpp - The IR of a pre-norm decoder -------------------------===//

#include "Decoder.h"

using namespace mlir;
using namespace mlir::rptq;

namespace {
class DecoderBuilder {
public:
  DecoderBuilder(const DecoderConfig &config, MLIRContext *context)
      : config(config), builder(context) {}

  OwningOpRef<ModuleOp> build();

private:
  Location at(const Twine &name) {
    return NameLoc::get(builder.getStringAttr(name));
  }
  RankedTensorType rowsOf(int64_t channels) {
    return RankedTensorType::get({ShapedType::kDynamic, channels},
                                 builder.getF32Type());
  }

  Value parameter(const Twine &name, ArrayRef<int64_t> shape) {
    return ParameterOp::create(
        builder, at(name), RankedTensorType::get(shape, builder.getF32Type()),
        name.str());
  }

  Value norm(const Twine &name, Value input) {
    Value weight = parameter(name + ".weight", config.hiddenSize);
    Value bias = parameter(name + ".bias", config.hiddenSize);
    return LayerNormOp::create(builder, at(name), input.getType(), input,
                               weight, bias, APFloat(config.epsilon));
  }

  Value linear(const Twine &name, Value input, int64_t channels) {
    Value weight = parameter(name + ".weight",
                             {channels, getNumChannels(input.getType())});
    Value bias = parameter(name + ".bias", channels);
    return LinearOp::create(builder, at(name), rowsOf(channels), input, weight,
                            bias);
  }

  Value add(const Twine &name, Value lhs, Value rhs) {
    return AddOp::create(builder, at(name), lhs.getType(), lhs, rhs);
  }

  Value block(const std::string &prefix, float scale, Value x, Value cache);
  Value body(Value tokens, Value cache);

  const DecoderConfig &config;
  OpBuilder builder;
};
} // namespace

Value DecoderBuilder::block(const std::string &prefix, float scale, Value x,
                            Value cache) {
  int64_t hidden = config.hiddenSize;
  Value normed = norm(prefix + "attention_norm", x);
  Value query = linear(prefix + "query", normed, hidden);
  Value key = linear(prefix + "key", normed, hidden);
  Value value = linear(prefix + "value", normed, hidden);
  Value attended =
      AttentionOp::create(builder, at(prefix + "attention"), x.getType(), query,
                          key, value, cache, config.heads, APFloat(scale));
  x = add(prefix + "attention_add", x,
          linear(prefix + "output", attended, hidden));

  Value wide =
      linear(prefix + "fc1", norm(prefix + "ffn_norm", x), config.ffnSize);
  wide = ActivationOp::create(builder, at(prefix + "activation"),
                              wide.getType(), config.activation, wide);
  return add(prefix + "ffn_add", x, linear(prefix + "fc2", wide, hidden));
}

Value DecoderBuilder::body(Value tokens, Value cache) {
  int64_t hidden = config.hiddenSize;
  Value table = parameter("embedding", {config.vocabularySize, hidden});
  Value words = EmbeddingOp::create(builder, at("embedding"), rowsOf(hidden),
                                    tokens, table);
  Value positions =
      PositionsOp::create(builder, at("positions"), tokens.getType(), cache);
  Value places = EmbeddingOp::create(
      builder, at("positions"), rowsOf(hidden), positions,
      parameter("positions", {config.contextLength, hidden}));
  Value x = add("embedding_add", words, places);

  for (auto [index, scale] : llvm::enumerate(config.attentionScales))
    x = block("blocks." + std::to_string(index) + ".", scale, x, cache);

  if (config.hasFinalNorm)
    x = norm("final_norm", x);
  if (!config.isHeadTied)
    table = parameter("head.weight", {config.vocabularySize, hidden});
  return LinearOp::create(builder, at("head"), rowsOf(config.vocabularySize), x,
                          table, /*bias=*/Value());
}

OwningOpRef<ModuleOp> DecoderBuilder::build() {
  Location location = builder.getUnknownLoc();
  OwningOpRef<ModuleOp> module = ModuleOp::create(location);
  auto *dialect = builder.getContext()->getLoadedDialect<RPTQDialect>();
  dialect->getContextLengthAttrHelper().setAttr(
      *module, builder.getI64IntegerAttr(config.contextLength));
  if (config.endToken)
    dialect->getEndTokenAttrHelper().setAttr(
        *module, builder.getI64IntegerAttr(*config.endToken));

  Type tokens =
      RankedTensorType::get({ShapedType::kDynamic}, builder.getI32Type());
  builder.setInsertionPointToStart(module->getBody());
  auto function = func::FuncOp::create(
      builder, location, "model",
      builder.getFunctionType({tokens, builder.getType<CacheType>()},
                              rowsOf(config.vocabularySize)));
  builder.setInsertionPointToStart(function.addEntryBlock());
  func::ReturnOp::create(
      builder, location,
      body(function.getArgument(0), function.getArgument(1)));
  return module;
}

OwningOpRef<ModuleOp> rptq::buildDecoder(const DecoderConfig &config,
                                         MLIRContext *context) {
  loadModelDialects(context);
  return DecoderBuilder(config, context).build();
}
