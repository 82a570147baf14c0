//===- ShortlistKernel.cpp - Make the largest estimates exact -------------===//
//
// A task takes a run of groups, one in each lane, and finds the
// largest estimate of each. Those results then get the product of their rows of
// the remainder, in which lanes run along the row. So do the results that the
// caller needs exact, for a score.
//
//===----------------------------------------------------------------------===//

#include "Kernels.h"
#include "rptq-c/Runtime.h"

using namespace mlir;
using namespace mlir::rptq;

namespace {
struct ShortlistSpec {
  static StringRef getName() { return "shortlist"; }
  SmallVector<Schedule> getSchedules() const {
    // Many rows no longer fit in a cache, and are best read from end to end.
    return {{.name = "decode",
             .mostRows = kMostDecodeRows,
             .mostTaskRows = 1,
             .splits = groups / dot.getPanelWidth()},
            {"prefill", kMaxStepRows, 1}};
  }
  void emit(Frame &frame, const Schedule &) const;
  bool operator==(const ShortlistSpec &) const = default;

  void choose(Frame &frame, const Array &estimates, int64_t count,
              const Array &chosen) const;
  Expr multiply(Frame &frame, const Expr &row, const Panel &panel) const;

  DotInstruction dot;
  PanelLayout remainder;
  RowLayout input;
  RowLayout result;
  int64_t groups;
};
} // namespace

/// Notes the channel of the largest estimate in each of the task's `count`
/// groups.
void ShortlistSpec::choose(Frame &frame, const Array &estimates, int64_t count,
                           const Array &chosen) const {
  Emitter &e = frame.e;
  Expr firstGroup = frame.part * count;
  auto getChannels = [&](const Expr &first) {
    return e.getLaneNumbers() + first.to(e.i32);
  };
  Array largest = frame.allocate(e.f32, count);
  e.loop({0, count}, e.lanes, [&](Expr group) {
    largest.store(group, estimates.load(firstGroup + group));
    chosen.store(group, getChannels(firstGroup + group));
  });
  e.loop({firstGroup + groups, result.channels}, groups, [&](Expr first) {
    e.loop({0, count}, e.lanes, [&](Expr group) {
      Expr isInside = e.lanesBefore(first + group, result.channels);
      Expr estimate = estimates.loadIf(isInside, first + group);
      Expr old = largest.load(group);
      Expr wins = isInside & (old < estimate);
      largest.store(group, select(wins, estimate, old));
      Expr channels = getChannels(first + group);
      chosen.store(group, select(wins, channels, chosen.load(group)));
    });
  });
}

Expr ShortlistSpec::multiply(Frame &frame, const Expr &row,
                             const Panel &panel) const {
  Emitter &e = frame.e;
  Rows rows = frame.getRows("input", input);
  int64_t vectors = input.clusterSize / (e.lanes * dot.depth);
  Expr total = e.vector(e.f32, 0);
  for (int64_t cluster :
       llvm::seq(remainder.firstCluster, remainder.endCluster)) {
    int64_t index = cluster - remainder.firstCluster;
    Expr sums = e.vector(e.i32, 0);
    for (int64_t vector : llvm::seq(vectors)) {
      Expr codes =
          remainder.packing.read(index * vectors + vector, [&](Expr word) {
            return panel.getWords(word).load(0);
          });
      sums = dot.emit(sums, codes,
                      rows.getWords(row, cluster)
                          .load((cluster * vectors + vector) * e.lanes));
    }
    // Each lane takes an equal share of the zero point's term.
    RowTerms terms = rows.getTerms(row, cluster);
    terms.codeSum = terms.codeSum / e.lanes;
    total =
        addCluster(total, sums.to(e.f32), terms, panel.getTerms(cluster, 0, 0));
  }
  return e.sumOfLanes(total);
}

void ShortlistSpec::emit(Frame &frame, const Schedule &schedule) const {
  // Enough rows of the remainder on their way to hide memory's latency.
  constexpr int64_t kAhead = 12;
  Emitter &e = frame.e;
  int64_t count = groups / schedule.splits;
  Array chosen = frame.allocate(e.i32, count);
  auto prefetch = [&](Expr index) {
    Panel panel(e, remainder, frame["remainder"],
                chosen.loadIndex(min(index, count - 1)));
    panel.prefetchTerms(remainder.firstCluster);
    e.loop({0, remainder.rowWords}, kLineWords,
           [&](Expr word) { panel.getWords(0).prefetch(word); });
  };
  e.loop(frame.rows, 1, [&](Expr row) {
    Array estimates = frame.getRows("result", result).getFloats(row);
    auto refine = [&](Expr channel) {
      Expr addend = multiply(frame, row,
                             Panel(e, remainder, frame["remainder"], channel));
      estimates.store(channel, estimates[channel] + addend);
    };
    Expr firstGroup = frame.part * count;
    Expr exact = frame["exact"].as(e.i32)[row];
    auto refineAll = [&] {
      e.loop({firstGroup, result.channels}, groups, [&](Expr first) {
        e.loop({first, min(first + count, result.channels)}, 1, refine);
      });
    };
    auto refineShortlist = [&] {
      choose(frame, estimates, count, chosen);
      e.loop({0, kAhead}, 1, prefetch);
      e.loop({0, count}, 1, [&](Expr index) {
        prefetch(index + kAhead);
        refine(chosen.loadIndex(index));
      });
      // The caller's token, if it is in this task's groups and was not chosen.
      e.branch(int{RPTQ_NO_TOKEN} < exact, [&] {
        Expr token = exact.to(e.getIndexType());
        e.branch(equal(token % groups / count, frame.part), [&] {
          e.branch(
              equal(chosen[token % count], exact), [] {},
              [&] { refine(token); });
        });
      });
    };
    e.branch(equal(exact, int{RPTQ_EVERY_TOKEN}), refineAll, refineShortlist);
  });
}

void cpu::planShortlist(LinearOp op, const PanelLayout &remainder,
                        ProgramBuilder &builder) {
  Arguments arguments = {
      {"remainder", builder.addMatrix(op.getWeight(), remainder)},
      {"exact", {Space::Exact}}};
  ShortlistSpec spec = {builder.dot, remainder,
                        builder.addRows(arguments, "input", op.getInput()),
                        builder.addRows(arguments, "result", op),
                        op.getShortlistAttr().getGroups()};
  builder.launch(spec, arguments, /*parts=*/1);
}
