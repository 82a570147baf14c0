//===- Decoder.cpp - The IR of a decoder ----------------------------------===//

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
                               weight, bias, APFloat(config.epsilon),
                               config.isRMS);
  }

  Value linear(const Twine &name, Value input, int64_t channels,
               bool hasBias = true) {
    Value weight = parameter(name + ".weight",
                             {channels, getNumChannels(input.getType())});
    Value bias = hasBias ? parameter(name + ".bias", channels) : Value();
    return LinearOp::create(builder, at(name), rowsOf(channels), input, weight,
                            bias);
  }

  Value add(const Twine &name, Value lhs, Value rhs) {
    return AddOp::create(builder, at(name), lhs.getType(), lhs, rhs);
  }

  Value attend(const std::string &prefix, float scale, Value x);
  Value feedForward(const std::string &prefix, Value x);
  Value addBranch(const std::string &name, Value x,
                  function_ref<Value(Value)> branch);
  Value body(Value tokens);

  const DecoderConfig &config;
  OpBuilder builder;
  Value cache;
  Value positions;
};
} // namespace

Value DecoderBuilder::attend(const std::string &prefix, float scale, Value x) {
  auto project = [&](const char *name, int64_t heads, bool rotates) -> Value {
    Value rows = linear(prefix + name, x, heads * config.headSize);
    if (!rotates || config.frequencies.empty())
      return rows;
    return RopeOp::create(builder, at(prefix + name + "_rope"), rows.getType(),
                          rows, positions,
                          /*bias=*/Value(), config.frequencies);
  };
  Value query = project("query", config.heads, true);
  Value key = project("key", config.keyHeads, true);
  Value value = project("value", config.keyHeads, false);
  Value attended = AttentionOp::create(builder, at(prefix + "attention"),
                                       query.getType(), query, key, value,
                                       cache, config.heads, APFloat(scale));
  return linear(prefix + "output", attended, config.hiddenSize);
}

Value DecoderBuilder::feedForward(const std::string &prefix, Value x) {
  Value wide =
      linear(prefix + (config.isGated ? "gate" : "fc1"), x, config.ffnSize);
  wide = ActivationOp::create(builder, at(prefix + "activation"),
                              wide.getType(), config.activation, wide);
  if (config.isGated)
    wide = MultiplyOp::create(builder, at(prefix + "multiply"), wide.getType(),
                              wide, linear(prefix + "fc1", x, config.ffnSize));
  return linear(prefix + "fc2", wide, config.hiddenSize);
}

Value DecoderBuilder::addBranch(const std::string &name, Value x,
                                function_ref<Value(Value)> branch) {
  if (config.normsComeFirst)
    return add(name + "_add", x, branch(norm(name + "_norm", x)));
  return norm(name + "_norm", add(name + "_add", x, branch(x)));
}

Value DecoderBuilder::body(Value tokens) {
  int64_t hidden = config.hiddenSize;
  int64_t width = config.embeddingSize ? config.embeddingSize : hidden;
  Value table = parameter("embedding", {config.vocabularySize, width});
  Value x = EmbeddingOp::create(builder, at("embedding"), rowsOf(width), tokens,
                                table);
  positions =
      PositionsOp::create(builder, at("positions"), tokens.getType(), cache);
  if (config.frequencies.empty()) {
    Value places = EmbeddingOp::create(
        builder, at("positions"), rowsOf(hidden), positions,
        parameter("positions", {config.contextLength, hidden}));
    if (config.embeddingSize)
      x = linear("project_in", x, hidden, /*hasBias=*/false);
    x = add("embedding_add", x, places);
  }

  for (auto [index, scale] : llvm::enumerate(config.attentionScales)) {
    std::string prefix = "blocks." + std::to_string(index) + ".";
    x = addBranch(prefix + "attention", x,
                  [&](Value in) { return attend(prefix, scale, in); });
    x = addBranch(prefix + "ffn", x,
                  [&](Value in) { return feedForward(prefix, in); });
  }

  if (config.hasFinalNorm)
    x = norm("final_norm", x);
  if (config.embeddingSize)
    x = linear("project_out", x, width, /*hasBias=*/false);
  if (!config.isHeadTied)
    table = parameter("head.weight", {config.vocabularySize, width});
  return LinearOp::create(builder, at("head"), rowsOf(config.vocabularySize), x,
                          table, /*bias=*/Value());
}

OwningOpRef<ModuleOp> DecoderBuilder::build() {
  Location location = builder.getUnknownLoc();
  OwningOpRef<ModuleOp> module = ModuleOp::create(location);
  auto *dialect = builder.getContext()->getLoadedDialect<RPTQDialect>();
  dialect->getContextLengthAttrHelper().setAttr(
      *module, builder.getI64IntegerAttr(config.contextLength));
  dialect->getEndTokensAttrHelper().setAttr(
      *module, builder.getDenseI32ArrayAttr(config.endTokens));

  Type tokens =
      RankedTensorType::get({ShapedType::kDynamic}, builder.getI32Type());
  builder.setInsertionPointToStart(module->getBody());
  auto function = func::FuncOp::create(
      builder, location, "model",
      builder.getFunctionType({tokens, builder.getType<CacheType>()},
                              rowsOf(config.vocabularySize)));
  builder.setInsertionPointToStart(function.addEntryBlock());
  cache = function.getArgument(1);
  func::ReturnOp::create(builder, location, body(function.getArgument(0)));
  return module;
}

OwningOpRef<ModuleOp> rptq::buildDecoder(const DecoderConfig &config,
                                         MLIRContext *context) {
  loadModelDialects(context);
  return DecoderBuilder(config, context).build();
}
