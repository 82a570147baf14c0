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
    // A CPU rewrites whole words of the values, which tokens share, so a head
    // is one task there.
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
  /// Whether the query has zero points.
  bool hasQueryTerms;
};

class AppendEmitter {
public:
  AppendEmitter(const AppendSpec &spec, Frame &frame, const Expr &row)
      : layout(spec.page), hasQueryTerms(spec.hasQueryTerms), frame(frame),
        e(frame.e), row(row), head(frame.part),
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

  Expr encode(const Expr &elements, const RowLayout &rows,
              const Packing &packing, bool staysSigned = false) const;

  const PageLayout &layout;
  bool hasQueryTerms;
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

/// Turns floats, or words or bytes of a row's codes, into what a page holds.
Expr AppendEmitter::encode(const Expr &elements, const RowLayout &rows,
                           const Packing &packing, bool staysSigned) const {
  if (!rows.isQuantized()) {
    Expr bits = elements.bitcast(e.i32);
    return packing.bits == 32 ? bits : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  }
  // Flipping a code's top bit adds the centre to it.
  Expr codes = elements.to(e.i32) >> rows.isFitted;
  return staysSigned ? codes : codes ^ packing.repeat(1 << (rows.bits - 1));
}

void AppendEmitter::appendKey() {
  Array from = getHead(key, "key_heads", layout.dot.depth);
  if (!layout.dot.isFloat())
    from = from.as(e.i32);
  e.scalarLoop({0, layout.getKeySteps()}, [&](Expr step) {
    Expr operand = encode(from[step], key.layout, layout.keys);
    layout.keys.write(step, operand, [&](Expr word, Expr mask, Expr bits) {
      Array to = page.keys + (word * kPageTokens + slot);
      if (layout.keys.getSlices() == 1)
        to.store(0, bits);
      else
        e.replaceBits(to, mask, bits);
    });
  });
}

void AppendEmitter::appendValue() {
  Array from = getHead(value, "value_heads", 1);
  const Packing &packing = layout.values;
  int64_t width = layout.getValueWidth();
  if (layout.dot.isWarpWide() && layout.hasSignedValues()) {
    // A byte can be stored by itself, with no atomic.
    e.scalarLoop({0, layout.headSize}, [&](Expr channel) {
      (page.values + (slot / packing.depth * width + channel))
          .as(e.i8)
          .store(slot % packing.depth, from[channel]);
    });
    return;
  }

  // The token has one field of an operand.
  Expr shift = (slot % packing.depth * packing.getFieldBits()).to(e.i32);
  Expr field = static_cast<int32_t>(llvm::maxUIntN(packing.getFieldBits()))
               << shift;
  e.loop({0, layout.headSize}, e.lanes, [&](Expr channel) {
    Expr elements = from.loadWithin(layout.headSize, channel);
    Expr operand =
        encode(elements, value.layout, packing, layout.hasSignedValues())
            << shift &
        field;
    packing.write(slot / packing.depth, operand,
                  [&](Expr word, Expr mask, Expr bits) {
                    e.replaceBits(page.values + (word * width + channel),
                                  mask & field, bits);
                  });
  });
}

void AppendEmitter::appendTerms() {
  Expr gain = frame["score_scale"].as(e.f32)[0];
  Expr offset = 0;
  if (hasQueryTerms) {
    // The query's zero points leave a term for each key.
    Expr term =
        e.foldOne(Part::load(e, frame["key_heads"], head).clusters, 1, gain * 0,
                  [&](Expr cluster, Expr sum) {
                    Expr factor = frame["query_terms"].as(e.f32)[cluster];
                    return fma(factor, key.getCodeSums(row)[cluster], sum);
                  });
    offset = gain * term;
  }
  auto getStep = [&](const Rows &rows) {
    return rows.getScales(row)[head] * (rows.layout.isFitted ? 2 : 1);
  };
  if (key.layout.hasOwnScales())
    gain = gain * getStep(key);
  if (value.layout.hasOwnScales())
    offset = log2(getStep(value));
  page.gains.store(slot, gain);
  page.offsets.store(slot, offset);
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
  QuantizedType query = getQuantization(op.getQuery().getType());
  AppendSpec spec = {page, builder.addRows(arguments, "key", op.getKey()),
                     builder.addRows(arguments, "value", op.getValue()),
                     query && query.isStatic()};
  if (spec.hasQueryTerms)
    arguments.emplace_back("query_terms", builder.addTable(getQueryTerms(op)));
  builder.launch(spec, arguments, spec.key.channels / page.headSize)
      .needsAllRows = true;
}
