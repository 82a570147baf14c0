//===- Tensors.cpp - The tensors of a model, for its manifest -------------===//

#include "Tensors.h"

#include "rptq/Dialect/RPTQ/IR/RPTQOps.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace mlir::rptq;

static Json describe(const Twine &name, StringRef kind, Value tensor,
                     unsigned floatBits = 32) {
  auto type = cast<RankedTensorType>(tensor.getType());
  QuantizedType element = getQuantization(type);
  return {{"name", name.str()},
          {"kind", kind},
          {"shape", type.getShape().drop_front(type.isDynamicDim(0)).vec()},
          {"bits", element ? element.getBits() : floatBits},
          {"clusters", element ? element.getNumClusters() : 0}};
}

static int64_t getRowChannels(Value value) {
  Type type = value.getType();
  return isFloatRows(type) || isQuantizedRows(type) ? getNumChannels(type) : 0;
}

/// The most channels that are live at once, apart from the model's result.
static int64_t countLiveChannels(const ModelSignature &model) {
  DenseSet<Value> live;
  int64_t most = 0;
  for (Operation &op : llvm::reverse(model.getOps())) {
    live.insert_range(
        llvm::make_filter_range(op.getOperands(), getRowChannels));
    most = std::max(most, llvm::sum_of(llvm::map_range(live, getRowChannels)));
    live.erase(op.getResult(0));
  }
  return most;
}

Json rptq::describeTensors(const ModelSignature &model) {
  Json tensors = Json::array();
  llvm::StringSet<> parameters;
  DenseSet<Value> inputs;
  int64_t weights = 0;
  int64_t cached = 0;
  int64_t attentions = 0;
  for (Operation &op : model.getOps()) {
    if (auto parameter = dyn_cast<ParameterOp>(op)) {
      if (!parameters.insert(parameter.getName()).second)
        continue;
      tensors.push_back(describe(parameter.getName(), "weight", parameter));
      weights += parameter.getType().getNumElements();
    } else if (auto linear = dyn_cast<LinearOp>(op)) {
      auto weight = linear.getWeight().getDefiningOp<ParameterOp>();
      if (!weight || !inputs.insert(linear.getInput()).second)
        continue;
      // A tied head's weight is named for the table.
      StringRef layer = linear.getResult() == model.result
                            ? "head"
                            : weight.getName().rsplit(".weight").first;
      tensors.push_back(
          describe(layer + ".input", "activation", linear.getInput()));
    } else if (auto attention = dyn_cast<AttentionOp>(op)) {
      std::string prefix =
          "blocks." + std::to_string(attentions++) + ".attention.";
      tensors.push_back(
          describe(prefix + "query", "activation", attention.getQuery()));
      for (auto [name, rows] : {std::pair("key", attention.getKey()),
                                std::pair("value", attention.getValue())}) {
        tensors.push_back(describe(prefix + name, "cache", rows,
                                   attention.getBf16() ? 16 : 32));
        tensors.back()["heads"] =
            attention.getHeads() / attention.getGroupSize();
        cached += getRowChannels(rows);
      }
    }
  }
  return {{"tensors", std::move(tensors)},
          {"float16",
           {{"weights", 2 * weights},
            {"token", 2 * cached},
            {"row", 2 * countLiveChannels(model)}}}};
}
