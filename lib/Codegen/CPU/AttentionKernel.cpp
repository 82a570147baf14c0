//===- AttentionKernel.cpp - Attention over the paged cache ---------------===//
//
// A tile of queries meets one page at a time: scores, then weights relative to
// the page's best score, then their product with the values. Running sums are
// rescaled whenever a better score turns up, so no more than a page of scores
// ever exists.
//
//===----------------------------------------------------------------------===//

#include "Kernels.h"
#include "rptq/Codegen/Common/CachePage.h"
#include "rptq/Codegen/Common/Math.h"

using namespace mlir;
using namespace mlir::rptq;

namespace {
struct AttentionSpec : AttentionShape {
  static StringRef getName() { return "attention"; }
  SmallVector<Schedule> getSchedules() const {
    int64_t tileRows = page.dot.tileRows;
    return {{"decode", kMostDecodeRows, 1},
            {"prefill", kMaxStepRows, 4 * tileRows, tileRows}};
  }
  void emit(Frame &frame, const Schedule &schedule) const;
  bool operator==(const AttentionSpec &) const = default;

  RowLayout result;
  /// A bound on the heads in a part.
  int64_t partHeads;
};

/// Attends in one head, for `rows` consecutive tokens of one sequence.
class HeadEmitter {
public:
  HeadEmitter(const AttentionSpec &spec, Frame &frame, const Expr &firstRow,
              int64_t rows, const Expr &head)
      : spec(spec), layout(spec.page), dot(layout.dot), frame(frame),
        e(frame.e), query(frame.getRows("query", spec.query)),
        key(frame.getRows("key", spec.key)), firstRow(firstRow), rows(rows),
        head(head), width(layout.getValueWidth()),
        firstPosition(frame["positions"].as(e.i32).loadIndex(firstRow)),
        scores(frame.allocate(e.f32, rows * kPageTokens)),
        weights(
            frame.allocate(dot.isFloat() ? e.f32 : e.i8, rows * kPageTokens)),
        pageMaxima(frame.allocate(e.f32, e.lanes)),
        factors(frame.allocate(e.f32, 2 * e.lanes)),
        pageTallies(frame.allocate(e.f32, rows * getTallies() * e.lanes)),
        sums(frame.allocate(e.f32, rows * getSumsWidth())) {}

  /// Writes whole vectors to `getResult(row)`, which may run past the head.
  void emit(function_ref<Array(Expr row)> getResult);

private:
  /// Each row keeps softmax's denominator and, to apply a zero point of
  /// the values, the sum of the rounded weights: a vector of parts for each.
  int64_t getTallies() const { return spec.needsWeightSum() ? 2 : 1; }
  /// What a page's largest weight is stored as.
  double getWeightSteps() const {
    return dot.isFloat() ? 1 : AttentionOp::kMaxProbabilityCode;
  }
  int64_t getSumsWidth() const { return width + getTallies() * e.lanes; }

  /// Pages lie too far apart for the hardware to see what comes next.
  static Expr loadAhead(const Array &now, const Array &next,
                        const Expr &index) {
    next.prefetch(index);
    return now.load(index);
  }

  void scoreCluster(const Page &page, const Page &next, const Expr &cluster,
                    const Interval &steps);
  void score(const Page &page, const Page &next);
  void findMaxima(const Page &page, const Page &next, const Expr &firstKey);
  void weigh(const Page &page, const Expr &firstKey);
  void rescaleAndAdd(int64_t row, const Expr &column, const Expr &addend);
  void addValues(const Page &page, const Page &next, const Expr &firstKey);
  void normalize(const Expr &row, const Array &result);

  const AttentionSpec &spec;
  const PageLayout &layout;
  const DotInstruction &dot;
  Frame &frame;
  Emitter &e;
  Rows query;
  Rows key;
  Expr firstRow;
  int64_t rows;
  Expr head;
  int64_t width;
  Expr firstPosition;

  // Of the current page, by row.
  Array scores;
  Array weights;
  Array pageMaxima;
  /// What the sums so far are multiplied by, and then what the page's are.
  Array factors;
  Array pageTallies;
  /// Of all pages so far, by row: the weighted values, and then the tallies.
  Array sums;
};
} // namespace

void HeadEmitter::scoreCluster(const Page &page, const Page &next,
                               const Expr &cluster, const Interval &steps) {
  Expr firstStep = head * layout.headSize / dot.depth;
  PanelTerms terms = spec.getKeyTerms(frame, cluster);

  e.loop({0, kPageTokens}, dot.getPanelWidth(), [&](Expr column) {
    auto loadPanel = [&](Expr step, int64_t, int64_t vector) {
      return spec.readKeys(step - firstStep, terms, [&](Expr word) {
        return loadAhead(page.keys, next.keys,
                         word + column + vector * e.lanes);
      });
    };
    auto loadRow = [&](int64_t row, Expr word) {
      return query.getWords(firstRow + row, cluster)[word];
    };
    RowTerms rowTerms;
    auto keep = [&](int64_t row, int64_t vector, Expr products) {
      Array to = scores + (row * kPageTokens + column + vector * e.lanes);
      Expr total = key.layout.isStatic ? to.load(0) : Expr(-0.0);
      if (vector == 0 && !dot.isFloat())
        rowTerms = query.getTerms(firstRow + row, cluster);
      products = dot.isFloat()
                     ? fma(products, terms.scale, total)
                     : addCluster(total, products.to(e.f32), rowTerms, terms);
      to.store(0, products);
    };
    emitTile(
        e, dot,
        {.rows = rows,
         .vectors = dot.tileVectors,
         .steps = steps,
         .mostUnsigned = static_cast<int64_t>(llvm::maxUIntN(layout.keys.bits)),
         .loadPanel = loadPanel,
         .loadRow = loadRow},
        keep);
  });
}

void HeadEmitter::score(const Page &page, const Page &next) {
  if (key.layout.isStatic) {
    e.loop({0, rows * kPageTokens}, e.lanes,
           [&](Expr index) { scores.store(index, e.vector(e.f32, 0)); });
    e.loop(Part::load(e, frame["heads"], head).clusters, 1, [&](Expr cluster) {
      scoreCluster(page, next, cluster, key.getRuns(cluster, dot.depth));
    });
  } else if (dot.isFloat()) {
    Expr first = head * layout.headSize;
    scoreCluster(page, next, head, {first, first + layout.headSize});
  } else {
    scoreCluster(page, next, head, query.getRuns(head, dot.depth));
  }
}

/// Applies the keys' own terms to the scores, and notes each row's best.
void HeadEmitter::findMaxima(const Page &page, const Page &next,
                             const Expr &firstKey) {
  Exprs gains;
  Exprs offsets;
  for (int64_t slot = 0; slot < kPageTokens; slot += e.lanes) {
    gains.push_back(loadAhead(page.gains, next.gains, slot));
    offsets.push_back(loadAhead(page.offsets, next.offsets, slot));
  }
  auto findAll = [&](bool hidesKeys) {
    e.loop({0, rows}, 1, [&](Expr row) {
      Expr best;
      for (int64_t slot = 0; slot < kPageTokens; slot += e.lanes) {
        Array score = scores + (row * kPageTokens + slot);
        Expr logit =
            fma(score.load(0), gains[slot / e.lanes], offsets[slot / e.lanes]);
        // A hidden slot may hold anything, from a sequence that has ended.
        if (hidesKeys)
          logit =
              select(e.lanesBefore(slot, firstPosition + row + 1 - firstKey),
                     logit, kHiddenScore);
        score.store(0, logit);
        best = slot == 0 ? logit : max(best, logit);
      }
      pageMaxima.store(row, e.maxOfLanes(best));
    });
  };
  e.branch(
      firstPosition < firstKey + kPageTokens, [&] { findAll(true); },
      [&] { findAll(false); });
}

void HeadEmitter::weigh(const Page &page, const Expr &firstKey) {
  Exprs reciprocals;
  for (int64_t slot = 0; slot < kPageTokens; slot += e.lanes)
    reciprocals.push_back(
        select(e.lanesBefore(slot, firstPosition + rows - firstKey),
               spec.getReciprocals(page.offsets.load(slot)), 0));

  e.loop({0, rows}, 1, [&](Expr row) {
    Expr best = pageMaxima[row];
    Exprs tallies(2, e.vector(e.f32, -0.0));
    for (auto [vector, reciprocal] : llvm::enumerate(reciprocals)) {
      Expr slot = row * kPageTokens + vector * e.lanes;
      Expr weight = exp2(scores.load(slot) - best);
      tallies[0] = fma(weight, reciprocal, tallies[0]);
      if (dot.isFloat()) {
        weights.store(slot, weight);
      } else {
        weight = fma(weight, getWeightSteps(), kRounder);
        weights.store(slot, e.getRoundedByte(weight));
        weight = weight - kRounder;
      }
      tallies[1] = tallies[1] + weight;
    }
    for (int64_t tally : llvm::seq(getTallies()))
      pageTallies.store((row * getTallies() + tally) * e.lanes, tallies[tally]);
  });
}

void HeadEmitter::rescaleAndAdd(int64_t row, const Expr &column,
                                const Expr &addend) {
  Array sum = sums + (row * getSumsWidth() + column);
  sum.store(0, fma(addend, factors[e.lanes + row], sum.load(0) * factors[row]));
}

void HeadEmitter::addValues(const Page &page, const Page &next,
                            const Expr &firstKey) {
  Expr keys = min(firstPosition + rows - firstKey, kPageTokens);
  auto addPanel = [&](const Expr &column, int64_t vectors) {
    auto loadPanel = [&](Expr step, int64_t, int64_t vector) {
      return spec.readValues(step, [&](Expr word) {
        return loadAhead(page.values, next.values,
                         word + column + vector * e.lanes);
      });
    };
    auto loadRow = [&](int64_t row, Expr word) {
      return (weights + row * kPageTokens)
          .as(dot.isFloat() ? e.f32 : e.i32)[word];
    };
    emitTile(e, dot,
             {.rows = rows,
              .vectors = vectors,
              .steps = {0, ceilDiv(keys, dot.depth)},
              .panelIsUnsigned = false,
              .loadPanel = loadPanel,
              .loadRow = loadRow},
             [&](int64_t row, int64_t vector, Expr products) {
               rescaleAndAdd(row, column + vector * e.lanes,
                             products.to(e.f32));
             });
  };

  int64_t rest = width % dot.getPanelWidth();
  e.loop({0, width - rest}, dot.getPanelWidth(),
         [&](Expr column) { addPanel(column, dot.tileVectors); });
  if (rest != 0)
    addPanel(width - rest, rest / e.lanes);
  for (int64_t row : llvm::seq(rows))
    for (int64_t tally : llvm::seq(getTallies()))
      rescaleAndAdd(row, width + tally * e.lanes,
                    pageTallies.load((row * getTallies() + tally) * e.lanes));
}

void HeadEmitter::normalize(const Expr &row, const Array &result) {
  Array from = sums + row * getSumsWidth();
  Expr factor = (1 / getWeightSteps()) / e.sumOfLanes(from.load(width));
  e.loop({0, width}, e.lanes, [&](Expr column) {
    Expr value = spec.applyValueTerms(
        frame, from.load(column),
        [&] { return e.sumOfLanes(from.load(width + e.lanes)); },
        [&](const Array &terms) {
          return terms.load(head * layout.headSize + column);
        });
    result.store(column, value * factor);
  });
}

void HeadEmitter::emit(function_ref<Array(Expr)> getResult) {
  Expr zeros = e.vector(e.f32, 0);
  pageMaxima.store(0, zeros);
  e.loop({0, rows * getSumsWidth()}, e.lanes,
         [&](Expr index) { sums.store(index, zeros); });

  // A lane for each row holds its best score so far.
  Expr pages = ceilDiv(firstPosition + rows, kPageTokens);
  e.foldOne({0, pages}, 1, e.vector(e.f32, kHiddenScore),
            [&](Expr index, Expr oldBest) {
              Page page(frame, layout, firstRow, index, head / spec.groupSize);
              // After its last page, a thread is likely to do the next head.
              Expr isLast = equal(index + 1, pages);
              Page next(frame, layout, firstRow, select(isLast, 0, index + 1),
                        select(isLast, head + 1, head) / spec.groupSize);
              score(page, next);
              findMaxima(page, next, index * kPageTokens);
              weigh(page, index * kPageTokens);
              Expr pageBest = pageMaxima.load(0);
              Expr best = max(oldBest, pageBest);
              factors.store(0, exp2(oldBest - best));
              factors.store(e.lanes, exp2(pageBest - best));
              addValues(page, next, index * kPageTokens);
              return best;
            });
  e.loop({0, rows}, 1, [&](Expr row) { normalize(row, getResult(row)); });
}

void AttentionSpec::emit(Frame &frame, const Schedule &schedule) const {
  Emitter &e = frame.e;
  Part part = Part::load(e, frame["parts"], frame.part);
  Interval heads = {part.channels.begin / page.headSize,
                    ceilDiv(part.channels.end, page.headSize)};
  // Whole vectors may reach past the part on either side.
  int64_t stride = partHeads * page.headSize + 2 * e.lanes;
  Array results = frame.allocate(e.f32, schedule.tileRows * stride);
  auto getResult = [&](const Expr &row, const Expr &channel) {
    return results +
           (row * stride + e.lanes + channel - heads.begin * page.headSize);
  };

  Rows to = frame.getRows("result", result);
  auto attend = [&](const Expr &first, int64_t rows) {
    e.loop(heads, 1, [&](Expr head) {
      HeadEmitter(*this, frame, first, rows, head).emit([&](Expr row) {
        return getResult(row, head * page.headSize);
      });
    });
    e.loop({0, rows}, 1, [&](Expr row) {
      to.store(first + row, part,
               [&](Expr channel) { return getResult(row, channel).load(0); });
    });
  };

  int64_t tileRows = schedule.tileRows;
  e.loop(frame.rows, tileRows, [&](Expr first) {
    Expr end = min(first + tileRows, frame.rows.end);
    auto attendSingly = [&] {
      e.loop({first, end}, 1, [&](Expr row) { attend(row, 1); });
    };
    if (tileRows == 1) {
      attendSingly();
      return;
    }
    e.branch(
        equal(end - first, tileRows) & isOneRun(frame, {first, end}),
        [&] { attend(first, tileRows); }, attendSingly);
  });
}

void cpu::planAttention(AttentionOp op, ProgramBuilder &builder) {
  std::vector<PartRecord> parts = getPartTable(op.getType(), op.getHeadSize());
  Arguments arguments = {{"parts", builder.addTable(parts)}};
  AttentionSpec spec = {AttentionShape::get(op, arguments, builder),
                        builder.addRows(arguments, "result", op),
                        getMostUnits(parts, op.getHeadSize())};
  AttentionShape::addValueTerms(op, arguments, builder);
  builder.launch(spec, arguments, std::ssize(parts)).work = {
      .keyMultiplyAdds = 2 * spec.query.channels,
      .tokenBytes = spec.value.channels / spec.page.headSize *
                    spec.page.getBytes() / kPageTokens};
}
