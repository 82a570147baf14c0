//===- AttentionKernel.cpp - Attention over the paged cache ---------------===//
//
// A warp takes up to eight queries of one head through a *slice* of the pages,
// keeping running sums as the CPU does. For decoding, the context is dealt out
// into many slices, so that one token fills the card. A second kernel merges
// the slices and quantizes the result.
//
//===----------------------------------------------------------------------===//

#include "Kernels.h"
#include "WarpTile.h"
#include "rptq/Codegen/Common/CachePage.h"
#include "rptq/Codegen/Common/Math.h"

using namespace mlir;
using namespace mlir::rptq;
using namespace mlir::rptq::cuda;

static constexpr int64_t kWarps = 4;
/// As many as make the records of a decode step take the room of a prefill's.
static constexpr int64_t kDecodeSlices = kMaxStepRows / kMostDecodeRows;
static constexpr int64_t kPagePanels = kPageTokens / kMMA.getPanelWidth();

namespace {
/// What follows a slice's weighted values in its record.
enum Tally : uint8_t { Best, Denominator, RoundedSum };

struct SlicedShape : AttentionShape {
  static int64_t getSlices(const Schedule &schedule) {
    return schedule.mostRows <= kMostDecodeRows ? kDecodeSlices : 1;
  }
  int64_t getRecordFloats() const {
    return page.getValueWidth() + kLaneColumns;
  }
  Array getRecord(Frame &frame, int64_t slices, const Expr &row,
                  const Expr &head, const Expr &slice) const {
    int64_t heads = query.channels / page.headSize;
    return frame["records"].as(frame.e.f32) +
           ((row * heads + head) * slices + slice) * getRecordFloats();
  }
  bool operator==(const SlicedShape &) const = default;
};

struct AttentionSpec : SlicedShape {
  static StringRef getName() { return "attention"; }
  static SmallVector<Schedule> getSchedules() {
    constexpr int64_t kThreads = kWarps * kWarpSize;
    return {{"decode", kMostDecodeRows, 1, 1, kThreads, kDecodeSlices / kWarps},
            {"prefill", kMaxStepRows, kWarps * kMMA.tileRows, kMMA.tileRows,
             kThreads}};
  }
  void emit(Frame &frame, const Schedule &schedule) const;
  bool operator==(const AttentionSpec &) const = default;
};

struct MergeSpec : SlicedShape {
  static StringRef getName() { return "merge"; }
  static SmallVector<Schedule> getSchedules() {
    return {{"decode", kMostDecodeRows, 1}, {"prefill", kMaxStepRows, 1}};
  }
  void emit(Frame &frame, const Schedule &schedule) const;
  Expr merge(Frame &frame, int64_t slices, const Expr &channel) const;
  bool operator==(const MergeSpec &) const = default;

  RowLayout result;
  /// A bound on the runs of 32 channels that a part touches.
  int64_t partVectors;
};

/// Attends in one head, for `rows`: consecutive tokens of one sequence.
class SliceEmitter {
public:
  SliceEmitter(const AttentionSpec &spec, Frame &frame, const Interval &rows,
               const Expr &head)
      : spec(spec), layout(spec.page), frame(frame), e(BlockEmitter::of(frame)),
        tile(e), query(frame.getRows("query", spec.query)), rows(rows),
        head(head),
        // The padding puts each row's words in other banks.
        weightPitch(kPageTokens / layout.dot.depth + kLaneColumns),
        weights(frame.allocate(layout.dot.isFloat() ? e.f32 : e.i32,
                               kWarps * kMMA.tileRows * weightPitch) +
                e.warp * (kMMA.tileRows * weightPitch)) {}

  void emit(const Expr &slice, int64_t slices);

private:
  /// One of the lane's rows, over the pages so far or over one.
  struct Running {
    Expr best;
    /// The lane's parts of them.
    Expr denominator;
    Expr roundedSum;
    /// By panel.
    Exprs values = {};
  };
  using State = std::array<Running, kLaneRows>;
  static Exprs flatten(const State &state);
  State unflatten(ArrayRef<Expr> flat) const;

  /// Rows past the end repeat the last one, and are never stored.
  Expr getRow(const Expr &row) const {
    return min(rows.begin + row, rows.end - 1);
  }
  Expr getPosition(const Expr &row) const {
    return frame["positions"].as(e.i32).loadIndex(row);
  }
  Expr getColumn(int64_t panel) const {
    return panel * kMMA.getPanelWidth() + tile.firstColumn;
  }

  /// `step` counts from `first`, which starts a word. Steps that differ only in
  /// `first` thus share the registers of their shifts and masks.
  Expr readKeys(const Page &page, const Expr &first, const Expr &step,
                const PanelTerms &terms, int64_t panel) const {
    Array words = page.keys + layout.keys.getFirstWord(first) * kPageTokens;
    return spec.readKeys(step, terms, [&](Expr word) {
      return words.load(word + getColumn(panel), kLaneColumns);
    });
  }

  /// Such operands take twice the registers to load, and would spill if all of
  /// a page's were in flight at once.
  static bool spansWords(const Packing &packing) {
    return packing.getSliceWords() > 1;
  }

  Exprs scoreCluster(const Page &page, const Expr &cluster,
                     ArrayRef<Expr> totals);
  Exprs scoreFloats(const Page &page, const Expr &cluster,
                    const Interval &channels, ArrayRef<Expr> totals);
  Exprs score(const Page &page);
  Running weigh(const Page &page, const Expr &firstKey, ArrayRef<Expr> scores,
                int64_t index);
  Exprs multiplyValues(const Page &page, const Expr &firstKey, int64_t panel);
  State attendToPage(const Expr &index, const State &before);

  const AttentionSpec &spec;
  const PageLayout &layout;
  Frame &frame;
  BlockEmitter &e;
  WarpTile tile;
  Rows query;
  Interval rows;
  Expr head;
  int64_t weightPitch;
  /// The warp's weights for one page, by row.
  Array weights;
};
} // namespace

Exprs SliceEmitter::flatten(const State &state) {
  Exprs flat;
  for (const Running &row : state) {
    flat.append({row.best, row.denominator, row.roundedSum});
    flat.append(row.values);
  }
  return flat;
}

SliceEmitter::State SliceEmitter::unflatten(ArrayRef<Expr> flat) const {
  State state;
  for (Running &row : state) {
    row = {flat[0], flat[1], flat[2],
           Exprs(flat.slice(3, layout.getValueVectors()))};
    flat = flat.drop_front(3 + row.values.size());
  }
  return state;
}

/// Scores are by panel of keys, and then by the lane's row.
Exprs SliceEmitter::scoreCluster(const Page &page, const Expr &cluster,
                                 ArrayRef<Expr> totals) {
  PanelTerms terms = spec.getKeyTerms(frame, cluster);
  Expr firstStep = head * layout.headSize / kMMA.depth;
  Exprs sums = e.fold(
      query.getRuns(cluster, kDepth), 1, tile.getZeros(e.i32, kPagePanels),
      [&](Expr depth, ArrayRef<Expr> carried) {
        if (spansWords(layout.keys))
          e.synchronizeWarp();
        Expr first = depth * kMMA.columnWords;
        WordPair queries = tile.loadPair([&](Expr word) {
          return query.getWords(getRow(tile.row), cluster)[first + word];
        });
        Exprs next(carried);
        for (int64_t panel : llvm::seq(kPagePanels)) {
          WordPair keys = tile.loadPair([&](Expr word) {
            if (layout.headSize % kDepth == 0)
              return readKeys(page, first - firstStep, word, terms, panel);
            // Outside the head the query's codes are zero, so any key will do.
            Expr step =
                min(max(first + word - firstStep, 0), layout.getKeySteps() - 1);
            return readKeys(page, 0, step, terms, panel);
          });
          tile.multiply(
              MutableArrayRef(next).slice(panel * kLaneRows, kLaneRows), keys,
              queries);
        }
        return next;
      });

  for (int64_t index : llvm::seq(std::ssize(sums))) {
    Expr row = getRow(tile.getSumRow(index % kLaneRows));
    sums[index] = addCluster(totals[index], sums[index].to(e.f32),
                             query.getTerms(row, cluster), terms);
  }
  return sums;
}

Exprs SliceEmitter::scoreFloats(const Page &page, const Expr &cluster,
                                const Interval &channels,
                                ArrayRef<Expr> totals) {
  PanelTerms terms = spec.getKeyTerms(frame, cluster);
  Exprs scores;
  for (int64_t panel : llvm::seq(kPagePanels))
    scores.append(tile.multiplyFloats(
        1, channels,
        [&](Expr channel) {
          return readKeys(page, 0, channel - head * layout.headSize, terms,
                          panel);
        },
        [&](Expr row, Expr channel) {
          return query.getFloats(getRow(row))[channel];
        }));
  for (auto [score, total] : llvm::zip_equal(scores, totals))
    score = fma(score, terms.scale, total);
  return scores;
}

Exprs SliceEmitter::score(const Page &page) {
  auto add = [&](const Expr &cluster, const Interval &channels,
                 ArrayRef<Expr> totals) {
    return layout.dot.isFloat() ? scoreFloats(page, cluster, channels, totals)
                                : scoreCluster(page, cluster, totals);
  };
  Exprs zeros = tile.getZeros(e.f32, kPagePanels);
  if (!spec.key.isStatic)
    return add(head, {head * layout.headSize, (head + 1) * layout.headSize},
               zeros);
  return e.fold(
      Part::load(e, frame["heads"], head).clusters, 1, zeros,
      [&](Expr cluster, ArrayRef<Expr> totals) {
        return add(cluster, frame.getRows("key", spec.key).getChannels(cluster),
                   totals);
      });
}

/// Stores the weights of the lane's row `index`, relative to the page's best.
SliceEmitter::Running SliceEmitter::weigh(const Page &page,
                                          const Expr &firstKey,
                                          ArrayRef<Expr> scores,
                                          int64_t index) {
  Expr row = tile.getSumRow(index);
  Expr visible = (getPosition(getRow(row)) + 1 - firstKey).to(e.i32);
  Exprs logits;
  Exprs reciprocals;
  for (int64_t panel : llvm::seq(kPagePanels)) {
    // A hidden slot may hold anything.
    Expr slot = getColumn(panel).to(e.i32);
    Expr isVisible = makeVector({slot, slot + 1, slot + 2, slot + 3}) < visible;
    auto load = [&](const Array &terms) {
      return terms.load(getColumn(panel), kLaneColumns);
    };
    logits.push_back(select(isVisible,
                            fma(scores[panel * kLaneRows + index],
                                load(page.gains), load(page.offsets)),
                            kHiddenScore));
    reciprocals.push_back(
        select(isVisible, spec.getReciprocals(load(page.offsets)), 0));
  }

  Running sums = {
      tile.combineColumns(maxOfElements(max(logits[0], logits[1])), max), 0, 0};
  for (int64_t panel : llvm::seq(kPagePanels)) {
    Expr weight =
        exp2(logits[panel] - sums.best) * AttentionOp::kMaxProbabilityCode;
    sums.denominator =
        sums.denominator + sumOfElements(weight * reciprocals[panel]);
    if (!layout.dot.isFloat())
      weight = roundEven(weight);
    sums.roundedSum = sums.roundedSum + sumOfElements(weight);
    if (!layout.dot.isFloat())
      weight = weight.to(e.i32).to(e.i8).bitcast(e.i32).getElement(0);
    weights.store(row * weightPitch + getColumn(panel) / layout.dot.depth,
                  weight);
  }
  return sums;
}

Exprs SliceEmitter::multiplyValues(const Page &page, const Expr &firstKey,
                                   int64_t panel) {
  auto loadValues = [&](Expr first, Expr step) {
    Array words = page.values +
                  layout.values.getFirstWord(first) * layout.getValueWidth();
    return spec.readValues(step, [&](Expr word) {
      return words.load(word + getColumn(panel), kLaneColumns);
    });
  };
  auto loadWeights = [&](Expr row, Expr step) {
    return weights[row * weightPitch + step];
  };
  // Zero times what a hidden slot holds need not be zero, unless it is codes.
  Expr keys = min(getPosition(rows.end - 1) + 1 - firstKey, kPageTokens);
  if (layout.dot.isFloat())
    return tile.multiplyFloats(1, {0, keys}, std::bind_front(loadValues, 0),
                               loadWeights);

  auto addDepth = [&](Expr first, ArrayRef<Expr> carried) {
    Exprs sums(carried);
    WordPair values = tile.loadPair(std::bind_front(loadValues, first));
    WordPair weights = tile.loadPair(
        [&](Expr word) { return loadWeights(tile.row, first + word); });
    tile.multiply(sums, values, weights, /*panelIsUnsigned=*/false);
    return sums;
  };
  // A loop of unknown length is not unrolled.
  if (!spansWords(layout.values))
    keys = kPageTokens;
  Exprs sums = e.fold({0, ceilDiv(keys, kMMA.depth)}, kMMA.columnWords,
                      tile.getZeros(e.i32), addDepth);
  return {sums[0].to(e.f32), sums[1].to(e.f32)};
}

SliceEmitter::State SliceEmitter::attendToPage(const Expr &index,
                                               const State &before) {
  Page page(frame, layout, rows.begin, index, head / spec.groupSize);
  Expr firstKey = index * kPageTokens;
  Exprs scores = score(page);
  // Weights go from the lanes that made them to those that multiply by them.
  e.synchronizeWarp();
  State own = {weigh(page, firstKey, scores, 0),
               weigh(page, firstKey, scores, 1)};
  e.synchronizeWarp();
  for (int64_t panel : llvm::seq(layout.getValueVectors()))
    for (auto [row, products] :
         llvm::zip_equal(own, multiplyValues(page, firstKey, panel)))
      row.values.push_back(products);

  for (auto [row, old] : llvm::zip_equal(own, before)) {
    Expr best = max(old.best, row.best);
    Expr oldFactor = exp2(old.best - best);
    Expr factor = exp2(row.best - best);
    auto add = [&](Expr &sum, const Expr &oldSum) {
      sum = fma(sum, factor, oldSum * oldFactor);
    };
    row.best = best;
    add(row.denominator, old.denominator);
    add(row.roundedSum, old.roundedSum);
    for (auto [sum, oldSum] : llvm::zip_equal(row.values, old.values))
      add(sum, oldSum);
  }
  return own;
}

void SliceEmitter::emit(const Expr &slice, int64_t slices) {
  Expr zero(e, Expr(0).materialize(e, e.f32));
  Running empty = {zero + kHiddenScore, zero, zero,
                   Exprs(layout.getValueVectors(), zero.splat(kLaneColumns))};
  Expr pages = getPosition(rows.end - 1) / kPageTokens + 1;
  // A slice with no pages has no record.
  e.branch(slice < pages, [&] {
    State state = unflatten(
        e.fold({slice, pages}, slices, flatten({empty, empty}),
               [&](Expr index, ArrayRef<Expr> carried) {
                 return flatten(attendToPage(index, unflatten(carried)));
               }));

    for (int64_t index : llvm::seq(kLaneRows)) {
      const Running &sums = state[index];
      Expr tallies = makeVector(
          {sums.best, tile.combineColumns(sums.denominator, std::plus()),
           tile.combineColumns(sums.roundedSum, std::plus()), zero});
      Expr row = rows.begin + tile.getSumRow(index);
      e.branch(row < rows.end, [&] {
        Array record = spec.getRecord(frame, slices, row, head, slice);
        for (int64_t panel : llvm::seq(layout.getValueVectors()))
          record.store(getColumn(panel), sums.values[panel]);
        record.store(layout.getValueWidth(), tallies);
      });
    }
  });
}

void AttentionSpec::emit(Frame &frame, const Schedule &schedule) const {
  BlockEmitter &e = BlockEmitter::of(frame);
  if (getSlices(schedule) > 1) {
    SliceEmitter(*this, frame, {frame.rows.begin, frame.rows.begin + 1},
                 frame.part / schedule.splits)
        .emit(frame.part % schedule.splits * kWarps + e.warp,
              getSlices(schedule));
    return;
  }
  e.sharedLoop(frame.rows, kMMA.tileRows, [&](Expr first) {
    // Rows that are not one run are taken one by one.
    Interval rows = {first, min(first + kMMA.tileRows, frame.rows.end)};
    Expr count = rows.end - first;
    Expr size = select(isOneRun(frame, rows), count, 1);
    e.loop({0, count / size}, 1, [&](Expr index) {
      SliceEmitter(*this, frame, {first + index, first + index + size},
                   frame.part)
          .emit(0, 1);
    });
  });
}

Expr MergeSpec::merge(Frame &frame, int64_t slices, const Expr &channel) const {
  Emitter &e = frame.e;
  Expr row = frame.rows.begin;
  Interval used = {
      0, min(frame["positions"].as(e.i32).loadIndex(row) / kPageTokens + 1,
             slices)};
  auto load = [&](const Expr &slice, const Expr &index) {
    return getRecord(frame, slices, row, channel / page.headSize, slice)[index];
  };
  int64_t tallies = page.getValueWidth();
  Expr best =
      e.foldOne(used, 1, load(0, tallies + Best), [&](Expr slice, Expr most) {
        return max(most, load(slice, tallies + Best));
      });
  Expr zero(e, Expr(0).materialize(e, e.f32));
  Exprs sums = e.fold(used, 1, {zero, zero, zero},
                      [&](Expr slice, ArrayRef<Expr> carried) {
                        Expr factor = exp2(load(slice, tallies + Best) - best);
                        return Exprs{fma(load(slice, channel % page.headSize),
                                         factor, carried[0]),
                                     fma(load(slice, tallies + Denominator),
                                         factor, carried[Denominator]),
                                     fma(load(slice, tallies + RoundedSum),
                                         factor, carried[RoundedSum])};
                      });
  return applyValueTerms(
             frame, sums[0], [&] { return sums[RoundedSum]; },
             [&](const Array &terms) { return terms[channel]; }) /
         sums[Denominator];
}

void MergeSpec::emit(Frame &frame, const Schedule &schedule) const {
  Emitter &e = frame.e;
  Part part = Part::load(e, frame["parts"], frame.part);
  Expr origin = part.channels.begin / e.lanes * e.lanes;
  Array values = frame.allocate(e.f32, partVectors * e.lanes);
  e.scalarLoop(part.channels, [&](Expr channel) {
    values.store(channel - origin, merge(frame, getSlices(schedule), channel));
  });
  e.synchronize();
  frame.getRows("result", result)
      .store(frame.rows.begin, part,
             [&](Expr channel) { return values.load(channel - origin); });
}

void cuda::planAttention(AttentionOp op, ProgramBuilder &builder) {
  auto heads = static_cast<int64_t>(op.getHeads());
  Arguments arguments;
  SlicedShape shape = {AttentionShape::get(op, arguments, builder)};
  Argument records = builder.addTemporary(
      kMaxStepRows * heads * shape.getRecordFloats() * int64_t{sizeof(float)});
  arguments.emplace_back("records", records);
  builder.launch(AttentionSpec{shape}, arguments, heads);

  std::vector<PartRecord> parts = getPartTable(op.getType(), kWarpSize);
  arguments = {{"records", records},
               {"positions", {Space::Positions}},
               {"parts", builder.addTable(parts)}};
  AttentionShape::addValueTerms(op, arguments, builder);
  MergeSpec spec = {shape, builder.addRows(arguments, "result", op),
                    getMostUnits(parts, kWarpSize)};
  builder.launch(spec, arguments, std::ssize(parts));
}
