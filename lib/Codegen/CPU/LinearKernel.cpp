//===- LinearKernel.cpp - Linear layers -----------------------------------===//
//
// A task takes one cluster of one panel at a time, which then stays in the
// first-level cache while all of the task's rows pass over it. Float totals
// wait in scratch between clusters, and the epilogue reads them from there.
//
//===----------------------------------------------------------------------===//

#include "Kernels.h"
#include "rptq/Codegen/Common/Linear.h"

using namespace mlir;
using namespace mlir::rptq;
using namespace mlir::rptq::cpu;

/// How far ahead weights are fetched: memory's latency times its bandwidth,
/// with room to spare, and no less than a 4-bit cluster of a panel.
static constexpr int64_t kPrefetchWords = 1024;
static constexpr int64_t kPrefetchClusters = 4;

namespace {
struct LinearSpec : LinearShape {
  static StringRef getName() { return "linear"; }
  SmallVector<Schedule> getSchedules() const;
  void emit(Frame &frame, const Schedule &schedule) const;
  bool operator==(const LinearSpec &) const = default;

  /// Bounds on the panels in a part, and on the steps in a cluster.
  int64_t partPanels;
  int64_t clusterSteps;
};

class LinearEmitter {
public:
  LinearEmitter(const LinearSpec &spec, Frame &frame, const Schedule &schedule)
      : spec(spec), frame(frame), e(frame.e), schedule(schedule),
        width(spec.weight.width), input(frame.getRows("input", spec.input)),
        part(Part::load(e, frame["parts"], frame.part)),
        panels(
            {part.channels.begin / width, ceilDiv(part.channels.end, width)}),
        totals(frame.allocate(e.f32, spec.partPanels * schedule.mostTaskRows *
                                         width)) {}

  void emit() {
    e.loop(panels, 1, [&](Expr index) { multiplyPanel(index); });
    e.loop(frame.rows, 1, [&](Expr row) { finishRow(row); });
  }

private:
  Array getTotals(const Expr &panel, const Expr &row) const {
    return totals + ((panel - panels.begin) * schedule.mostTaskRows +
                     (row - frame.rows.begin)) *
                        width;
  }

  Expr loadPacked(const Panel &panel, const Expr &step, int64_t vector) const;
  Array unpack(const Panel &panel, const Interval &steps);
  void multiplyPanel(const Expr &index);
  void multiplyCluster(const Expr &index, const Expr &cluster);
  void finishRow(const Expr &row);

  const LinearSpec &spec;
  Frame &frame;
  Emitter &e;
  const Schedule &schedule;
  int64_t width;
  Rows input;
  Part part;
  Interval panels;
  Array totals;
};
} // namespace

SmallVector<Schedule> LinearSpec::getSchedules() const {
  // More rows spread the cost of unpacking; this many keep a panel's totals
  // near the size of the first-level cache, and a part's inside the second.
  constexpr int64_t kMostRows = 132;
  constexpr int64_t kMostTotals = 1 << 17;
  int64_t rows = std::min(kMostRows, kMostTotals / (partPanels * weight.width));
  rows = std::max<int64_t>(rows / dot.tileRows, 1) * dot.tileRows;
  // Unpacking in registers takes those of a third of the tile.
  return {{"decode", kMostDecodeRows, kMostDecodeRows, dot.tileRows * 2 / 3},
          {"prefill", kMaxStepRows, rows, dot.tileRows}};
}

void LinearSpec::emit(Frame &frame, const Schedule &schedule) const {
  LinearEmitter(*this, frame, schedule).emit();
}

Expr LinearEmitter::loadPacked(const Panel &panel, const Expr &step,
                               int64_t vector) const {
  Array words = panel.getStep(step) + vector * e.lanes;
  words.prefetch(kPrefetchWords);
  return words.load(0);
}

/// Unpacks `steps` into scratch, as a panel with a step for each slice.
Array LinearEmitter::unpack(const Panel &panel, const Interval &steps) {
  int64_t slices = spec.weight.getSlices();
  Array unpacked = frame.allocate(e.i32, spec.clusterSteps * slices * width);
  e.loop(steps, 1, [&](Expr step) {
    Array to = unpacked + (step - steps.begin) * (slices * width);
    for (int64_t vector : llvm::seq(spec.dot.tileVectors)) {
      Expr words = loadPacked(panel, step, vector);
      for (int64_t slice : llvm::seq(slices))
        to.store(slice * width + vector * e.lanes,
                 panel.getSlice(words, slice));
    }
  });
  return unpacked;
}

void LinearEmitter::multiplyCluster(const Expr &index, const Expr &cluster) {
  Panel panel(e, spec.weight, frame["weight"], index);
  Interval steps = input.getRuns(cluster, spec.weight.getStepChannels());
  int64_t slices = spec.weight.getSlices();
  bool unpacksFirst = slices > 1 && schedule.mostRows > kMostDecodeRows;
  Array unpacked;
  if (unpacksFirst) {
    unpacked = unpack(panel, steps);
    steps = {steps.begin * slices, steps.end * slices};
    slices = 1;
  }

  SmallVector<PanelTerms> terms;
  if (spec.weight.isQuantized()) {
    panel.prefetchTerms(cluster + kPrefetchClusters);
    for (int64_t vector : llvm::seq(spec.dot.tileVectors))
      terms.push_back(panel.getTerms(cluster, vector * e.lanes, e.lanes));
  }

  forEachRowTile(
      e, frame.rows, schedule.tileRows, [&](Expr first, int64_t rows) {
        Exprs packed(spec.dot.tileVectors);
        auto loadPanel = [&](Expr step, int64_t slice, int64_t vector) {
          if (unpacksFirst)
            return unpacked.load((step - steps.begin) * width +
                                 vector * e.lanes);
          if (slice == 0)
            packed[vector] = loadPacked(panel, step, vector);
          return panel.getSlice(packed[vector], slice);
        };
        auto loadRow = [&](int64_t row, Expr word) {
          return input.getWords(first + row, cluster)[word];
        };
        RowTerms rowTerms;
        auto accumulate = [&](int64_t row, int64_t vector, Expr sums) {
          Array total = getTotals(index, first + row) + vector * e.lanes;
          if (terms.empty()) {
            total.store(0, total.load(0) + sums);
            return;
          }
          if (vector == 0)
            rowTerms = {input.getScales(first + row)[cluster],
                        input.getCodeSums(first + row)[cluster]};
          total.store(0,
                      addCluster(total.load(0), sums, rowTerms, terms[vector]));
        };
        emitTile(e, spec.dot,
                 {.rows = rows,
                  .vectors = spec.dot.tileVectors,
                  .steps = steps,
                  .slices = slices,
                  .loadPanel = loadPanel,
                  .loadRow = loadRow},
                 accumulate);
      });
}

void LinearEmitter::multiplyPanel(const Expr &index) {
  Exprs bias;
  for (int64_t vector : llvm::seq(spec.dot.tileVectors))
    bias.push_back(
        frame["bias"].as(e.f32).load(index * width + vector * e.lanes));
  e.loop(frame.rows, 1, [&](Expr row) {
    for (auto [vector, value] : llvm::enumerate(bias))
      getTotals(index, row).store(vector * e.lanes, value);
  });
  e.loop(input.getWhole().clusters, 1,
         [&](Expr cluster) { multiplyCluster(index, cluster); });
}

void LinearEmitter::finishRow(const Expr &row) {
  auto getTotal = [&](const Expr &channel) {
    return getTotals(channel / width, row) + channel % width;
  };
  auto finish = [&](Expr channel) {
    return spec.finish(frame, row, channel, getTotal(channel).load(0));
  };

  Rows result = frame.getRows("result", spec.result);
  if (!spec.result.isQuantized() || !spec.activation) {
    result.store(row, part, finish);
    return;
  }
  // Quantizing reads each value twice, so the activation is applied first.
  e.loop({part.channels.begin / e.lanes * e.lanes, part.channels.end}, e.lanes,
         [&](Expr channel) { getTotal(channel).store(0, finish(channel)); });
  result.store(row, part,
               [&](Expr channel) { return getTotal(channel).load(0); });
}

void cpu::planLinear(LinearOp op, ProgramBuilder &builder) {
  std::vector<PartRecord> parts =
      getPartTable(op.getType(), builder.dot.getPanelWidth());
  Arguments arguments = {{"parts", builder.addTable(parts)}};
  LinearShape shape = LinearShape::get(op, builder.get(op), arguments, builder);
  LinearSpec spec = {shape, getMostUnits(parts, shape.weight.width),
                     getMostUnits(getClusterTable(op.getInput().getType()),
                                  shape.weight.getStepChannels())};
  builder.launch(spec, arguments, std::ssize(parts));
}
