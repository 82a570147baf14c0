//===- CachePage.cpp - What attention kernels share -----------------------===//

#include "rptq/Codegen/Common/CachePage.h"

using namespace mlir;
using namespace mlir::rptq;

Expr rptq::isOneRun(Frame &frame, const Interval &rows) {
  // The runtime orders rows so that the two ends settle it.
  auto getRise = [&](StringRef name) {
    Array array = frame[name].as(frame.e.i32);
    Expr last = array.loadIndex(rows.end - 1);
    return last - array.loadIndex(rows.begin);
  };
  Expr isOneSequence = equal(getRise("page_starts"), 0);
  return isOneSequence & equal(getRise("positions"), rows.end - 1 - rows.begin);
}

AttentionShape AttentionShape::get(AttentionOp op, Arguments &arguments,
                                   ProgramBuilder &builder) {
  Type keyType = op.getKey().getType();
  PageLayout page = {getQuantization(keyType) ? builder.dot
                                              : builder.dot.getFloatForm(),
                     op.getHeadSize()};
  int64_t keyHeads = getNumChannels(keyType) / page.headSize;
  Arguments cache = {{"positions", {Space::Positions}},
                     {"page_starts", {Space::PageStarts}},
                     {"pages", {Space::Pages}},
                     {"cache", builder.addToPages(page.getBytes() * keyHeads)}};
  planAppend(op, page, cache, builder);
  llvm::append_range(arguments, cache);
  // Quantized clusters stay inside heads, so each part is one head.
  arguments.emplace_back("heads", builder.addTable(getPartTable(
                                      op.getQuery().getType(), page.headSize)));
  Operand key = builder.get(op.getKey());
  key.type = op.repeatForGroups(key.type);
  return {page, builder.addRows(arguments, "query", op.getQuery()),
          builder.addRows(arguments, "key", key), op.getGroupSize()};
}

void AttentionShape::addValueTerms(AttentionOp op, Arguments &arguments,
                                   ProgramBuilder &builder) {
  QuantizedType type = getQuantization(op.getValue().getType());
  if (!type || !type.isStatic())
    return;
  // The last head's vectors may run past the end.
  std::vector<float> scales(getNumChannels(op.getType()) + builder.dot.lanes);
  std::vector<float> zeroPoints(scales.size());
  for (const ClusterRecord &cluster :
       getClusterTable(op.repeatForGroups(op.getValue().getType()))) {
    for (int32_t channel : llvm::seq(cluster.begin, cluster.end)) {
      scales[channel] = cluster.scale;
      zeroPoints[channel] = cluster.zeroPoint;
    }
  }
  arguments.emplace_back("value_scales", builder.addTable(scales));
  arguments.emplace_back("value_zero_points", builder.addTable(zeroPoints));
}

PanelTerms AttentionShape::getKeyTerms(Frame &frame,
                                       const Expr &cluster) const {
  if (!key.isStatic)
    return {1, -kKeyBias};
  Rows rows = frame.getRows("key", key);
  return {rows.getStaticScale(cluster),
          -kKeyBias - rows.getStaticZeroPoint(cluster)};
}

Expr AttentionShape::applyValueTerms(
    Frame &frame, const Expr &codes, function_ref<Expr()> getWeightSum,
    function_ref<Expr(const Array &)> read) const {
  // A dynamic scale is part of the weights already.
  if (!key.isStatic)
    return codes;
  Expr weightSum = getWeightSum();
  Expr steps =
      codes - weightSum * read(frame["value_zero_points"].as(frame.e.f32));
  return steps * read(frame["value_scales"].as(frame.e.f32));
}
