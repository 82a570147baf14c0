//===- CachePage.cpp - What attention kernels share -----------------------===//

#include "rptq/Codegen/Common/CachePage.h"
#include "rptq/Codegen/Common/Math.h"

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
  DotInstruction dot = builder.getDotFor(op.getQuery());
  auto getPacking = [&](Value rows) -> Packing {
    QuantizedType type = getQuantization(rows.getType());
    int64_t floatBits = op.getBf16() ? 16 : 32;
    return {type ? type.getBits() : floatBits, dot.depth};
  };
  PageLayout page = {dot, op.getHeadSize(), getPacking(op.getKey()),
                     getPacking(op.getValue())};
  int64_t keyHeads = getNumChannels(op.getKey().getType()) / page.headSize;
  Arguments cache = {{"positions", {Space::Positions}},
                     {"page_starts", {Space::PageStarts}},
                     {"pages", {Space::Pages}},
                     {"cache", builder.addToPages(page.getBytes() * keyHeads)}};
  planAppend(op, page, cache, builder);
  llvm::append_range(arguments, cache);
  Operand key = builder.get(op.getKey());
  key.type = op.repeatForGroups(key.type);
  // Quantized clusters stay inside heads, so each part is one head.
  arguments.emplace_back(
      "heads", builder.addTable(getPartTable(key.type, page.headSize)));
  return {page, builder.addRows(arguments, "query", op.getQuery()),
          builder.addRows(arguments, "key", key),
          RowLayout::get(op.getValue().getType(), dot.lanes),
          op.getGroupSize()};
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
    return {1, key.isQuantized() ? -getCentre(key) : 0};
  Rows rows = frame.getRows("key", key);
  return {rows.getStaticScale(cluster),
          -getCentre(key) - rows.getStaticZeroPoint(cluster)};
}

static Expr toFloats(const Expr &operand) {
  return operand.to(operand.getBuilder().getF32Type());
}

Expr AttentionShape::readKeys(const Expr &step, const PanelTerms &terms,
                              function_ref<Expr(Expr)> load) const {
  Expr operand =
      page.keys.read(step, [&](Expr word) { return load(word * kPageTokens); });
  return page.dot.isFloat() && key.isQuantized()
             ? toFloats(operand) + terms.negatedZeroPoint
             : operand;
}

Expr AttentionShape::readValues(const Expr &step,
                                function_ref<Expr(Expr)> load) const {
  Expr operand = page.values.read(
      step, [&](Expr word) { return load(word * page.getValueWidth()); });
  return page.dot.isFloat() ? toFloats(operand) : operand;
}

Expr AttentionShape::getReciprocals(const Expr &offsets) const {
  if (value.hasOwnScales())
    return exp2(0 - offsets);
  return {offsets.getBuilder(),
          Expr(1).materialize(offsets.getBuilder(), offsets.getType())};
}

Expr AttentionShape::applyValueTerms(
    Frame &frame, const Expr &codes, function_ref<Expr()> getWeightSum,
    function_ref<Expr(const Array &)> read) const {
  if (!needsWeightSum())
    return codes;
  Expr weightSum = getWeightSum();
  double centre = page.hasSignedValues() ? 0 : getCentre(value);
  // A token's own scale is part of the weights already.
  if (!value.isStatic)
    return codes - weightSum * centre;
  Expr steps =
      codes -
      weightSum * (read(frame["value_zero_points"].as(frame.e.f32)) + centre);
  return steps * read(frame["value_scales"].as(frame.e.f32));
}
