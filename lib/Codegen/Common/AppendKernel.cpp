//===- AppendKernel.cpp - Add keys and values to the cache ----------------===//

#include "rptq/Codegen/Common/CachePage.h"
#include "rptq/Codegen/Common/Math.h"

#include <numbers>

using namespace mlir;
using namespace mlir::rptq;

namespace {
struct AppendSpec {
  static StringRef getName() { return "append"; }
  SmallVector<Schedule> getSchedules() const {
    // A CPU rewrites whole words of the values, which four tokens share, so a
    // head is one task there.
    return {{.name = "rows",
             .mostRows = kMaxStepRows,
             .mostTaskRows = page.dot.isWarpWide() ? 1 : kMaxStepRows,
             .threads = page.dot.lanes}};
  }
  void emit(Frame &frame, const Schedule &) const;
  bool operator==(const AppendSpec &) const = default;

  PageLayout page;
  RowLayout key;
  RowLayout value;
};

class AppendEmitter {
public:
  AppendEmitter(const AppendSpec &spec, Frame &frame, const Expr &row)
      : layout(spec.page), frame(frame), e(frame.e), row(row), head(frame.part),

        key(frame.getRows("key", spec.key)),
        value(frame.getRows("value", spec.value)),
        position(frame["positions"].as(e.i32).loadIndex(row)),
        slot(position % kPageTokens),
        page(frame, layout, row, position / kPageTokens, head) {}

  void appendKey();
  void appendValue();
  void appendTerms();

private:
  Array getHead(const Rows &rows, StringRef headTable, int64_t alignment);

  const PageLayout &layout;
  Frame &frame;
  Emitter &e;
  Expr row;
  Expr head;
  Rows key;
  Rows value;
  Expr position;
  Expr slot;
  Page page;
};
} // namespace

/// The head's elements with no gaps, from a multiple of `alignment` channels.
Array AppendEmitter::getHead(const Rows &rows, StringRef headTable,
                             int64_t alignment) {
  Expr origin = head * layout.headSize / alignment * alignment;
  if (!rows.layout.isQuantized())
    return rows.getFloats(row) + origin;
  if (!rows.layout.isRagged())
    return rows.getCodes(row, 0) + origin;

  Array codes = frame.allocate(e.i8, layout.getValueWidth() + 3 * alignment);
  e.loop(Part::load(e, frame[headTable], head).clusters, 1, [&](Expr cluster) {
    e.scalarLoop(rows.getChannels(cluster), [&](Expr channel) {
      codes.store(channel - origin, rows.getCodes(row, cluster)[channel]);
    });
  });
  e.synchronize();
  return codes;
}

void AppendEmitter::appendKey() {
  Array from = getHead(key, "key_heads", layout.dot.depth);
  // Flipping the top bit of a byte adds kKeyBias to it.
  constexpr auto kTopBits = static_cast<int32_t>(0x80808080);
  e.scalarLoop({0, layout.getKeySteps()}, [&](Expr step) {
    page.keys.store(step * kPageTokens + slot,
                    layout.dot.isFloat() ? from[step]
                                         : from.as(e.i32)[step] ^ kTopBits);
  });
}

void AppendEmitter::appendValue() {
  Array from = getHead(value, "value_heads", 1);
  Array to = page.values + slot / layout.dot.depth * layout.getValueWidth();
  if (layout.dot.isWarpWide() && !layout.dot.isFloat()) {
    e.scalarLoop({0, layout.headSize}, [&](Expr channel) {
      (to + channel).as(e.i8).store(slot % layout.dot.depth, from[channel]);
    });
    return;
  }
  e.loop({0, layout.headSize}, e.lanes, [&](Expr channel) {
    if (layout.dot.isFloat()) {
      to.store(channel, from.loadWithin(layout.headSize, channel));
      return;
    }
    Expr shift = (slot % layout.dot.depth * 8).to(e.i32);
    Expr others = to.load(channel) & ((0xFF << shift) ^ -1);
    to.store(channel, others | (from.load(channel).zeroExtend(e.i32) << shift));
  });
}

void AppendEmitter::appendTerms() {
  Expr gain = frame["score_scale"].as(e.f32)[0];
  Expr offset = 0;
  Expr reciprocal = 1;
  if (key.layout.isStatic) {
    // The query's zero points leave a term for each key.
    Expr term =
        e.foldOne(Part::load(e, frame["key_heads"], head).clusters, 1, gain * 0,
                  [&](Expr cluster, Expr sum) {
                    Expr factor = frame["query_terms"].as(e.f32)[cluster];
                    return fma(factor, key.getCodeSums(row)[cluster], sum);
                  });
    offset = gain * term;
  } else if (key.layout.isQuantized()) {
    Expr valueScale = value.getScales(row)[head];
    gain = gain * key.getScales(row)[head];
    offset = log2(valueScale);
    reciprocal = 1 / valueScale;
  }
  page.gains.store(slot, gain);
  page.offsets.store(slot, offset);
  page.reciprocals.store(slot, reciprocal);
}

void AppendSpec::emit(Frame &frame, const Schedule &) const {
  frame.e.loop(frame.rows, 1, [&](Expr row) {
    AppendEmitter emitter(*this, frame, row);
    emitter.appendKey();
    emitter.appendValue();
    emitter.appendTerms();
  });
}

/// What a key's sum of codes in each cluster adds to its scores.
static std::vector<float> getQueryTerms(AttentionOp op) {
  std::vector<ClusterRecord> queries = getClusterTable(op.getQuery().getType());
  std::vector<ClusterRecord> keys = getClusterTable(op.getKey().getType());
  std::vector<float> terms(keys.size());
  for (auto [query, key] : llvm::zip_equal(
           queries, getRepeatedClusters(getQuantization(op.getKey().getType()),
                                        op.getHeadSize(), op.getGroupSize())))
    terms[key] = -query.scale * query.zeroPoint * keys[key].scale;
  return terms;
}

void rptq::planAppend(AttentionOp op, const PageLayout &page,
                      const Arguments &cache, ProgramBuilder &builder) {
  auto addHeads = [&](Value rows) {
    return builder.addTable(getPartTable(rows.getType(), page.headSize));
  };
  float scale = op.getScale().convertToFloat() * std::numbers::log2e_v<float>;
  Arguments arguments = {{"key_heads", addHeads(op.getKey())},
                         {"value_heads", addHeads(op.getValue())},
                         {"score_scale", builder.addTable<float>({scale})}};
  llvm::append_range(arguments, cache);
  AppendSpec spec = {page, builder.addRows(arguments, "key", op.getKey()),
                     builder.addRows(arguments, "value", op.getValue())};
  if (spec.key.isStatic)
    arguments.emplace_back("query_terms", builder.addTable(getQueryTerms(op)));
  builder.launch(spec, arguments, spec.key.channels / page.headSize,
                 /*fillsCache=*/true);
}
