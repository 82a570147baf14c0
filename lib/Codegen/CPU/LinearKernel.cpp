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
        columns(frame.getRows("weight", spec.columns)),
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

  Expr read(const Panel &panel, const PanelTerms &terms, const Expr &step,
            int64_t slice, int64_t vector) const;
  Array unpack(const Panel &panel, ArrayRef<PanelTerms> terms,
               const Interval &steps);
  bool unpacksFirst() const;
  void multiplyPanel(const Expr &index);
  void multiplyCluster(const Expr &index, const Expr &cluster);
  void finishRow(const Expr &row);

  const LinearSpec &spec;
  Frame &frame;
  Emitter &e;
  const Schedule &schedule;
  int64_t width;
  Rows input;
  Rows columns;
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

/// A step is the fewest operands that fill whole words.
Expr LinearEmitter::read(const Panel &panel, const PanelTerms &terms,
                         const Expr &step, int64_t slice,
                         int64_t vector) const {
  const Packing &packing = spec.weight.packing;
  auto getWords = [&](const Expr &word) {
    return panel.getWords(step * packing.getSliceWords() + word) +
           vector * e.lanes;
  };
  for (int64_t word :
       llvm::seq(packing.getWords(slice), packing.getWords(slice + 1)))
    getWords(word).prefetch(kPrefetchWords);
  return panel.prepare(
      packing.read(slice, [&](Expr word) { return getWords(word).load(0); }),
      terms);
}

/// Unpacks `steps` into scratch, as a panel of operands.
Array LinearEmitter::unpack(const Panel &panel, ArrayRef<PanelTerms> terms,
                            const Interval &steps) {
  int64_t slices = spec.weight.packing.getSlices();
  Array unpacked = frame.allocate(spec.dot.isFloat() ? e.f32 : e.i32,
                                  spec.clusterSteps * slices * width);
  e.loop(steps, 1, [&](Expr step) {
    Array to = unpacked + (step - steps.begin) * (slices * width);
    for (int64_t vector : llvm::seq(spec.dot.tileVectors)) {
      // All loads come first, or each store would have its word loaded again.
      auto operands =
          llvm::map_to_vector(llvm::seq(slices), [&](int64_t slice) {
            return read(panel, terms[vector], step, slice, vector);
          });
      for (auto [slice, operand] : llvm::enumerate(operands))
        to.store(slice * width + vector * e.lanes, operand);
    }
  });
  return unpacked;
}

/// That pays for many rows. It is also how a tile takes part of a step, where
/// no zeros in the input cancel the rest.
bool LinearEmitter::unpacksFirst() const {
  int64_t padding = spec.input.isQuantized() ? e.lanes : 1;
  int64_t unit = spec.columns.isRagged() ? padding : spec.columns.clusterSize;
  return spec.weight.packing.getSlices() > 1 &&
         (schedule.mostRows > kMostDecodeRows ||
          unit % spec.weight.getStepChannels() != 0);
}

void LinearEmitter::multiplyCluster(const Expr &index, const Expr &cluster) {
  Panel panel(e, spec.weight, frame["weight"], index);
  if (spec.weight.isQuantized())
    panel.prefetchTerms(cluster + kPrefetchClusters);
  auto terms =
      llvm::map_to_vector(llvm::seq(spec.dot.tileVectors), [&](int64_t vector) {
        return panel.getTerms(cluster, vector * e.lanes, e.lanes);
      });

  Interval steps = columns.getRuns(cluster, spec.weight.getStepChannels());
  int64_t slices = spec.weight.packing.getSlices();
  Array unpacked;
  if (unpacksFirst()) {
    unpacked = unpack(panel, terms, steps) + steps.begin * (-slices * width);
    steps = columns.getRuns(cluster, spec.dot.depth);
    slices = 1;
  }

  forEachRowTile(
      e, frame.rows, schedule.tileRows, [&](Expr first, int64_t rows) {
        auto loadPanel = [&](Expr step, int64_t slice, int64_t vector) {
          return unpacksFirst()
                     ? unpacked.load(step * width + vector * e.lanes)
                     : read(panel, terms[vector], step, slice, vector);
        };
        auto loadRow = [&](int64_t row, Expr word) {
          return input.getWords(first + row, cluster)[word];
        };
        RowTerms rowTerms;
        auto accumulate = [&](int64_t row, int64_t vector, Expr sums) {
          Array total = getTotals(index, first + row) + vector * e.lanes;
          if (vector == 0 && !spec.dot.isFloat())
            rowTerms = input.getTerms(first + row, cluster);
          total.store(0, spec.dot.isFloat()
                             ? fma(sums, terms[vector].scale, total.load(0))
                             : addCluster(total.load(0), sums, rowTerms,
                                          terms[vector]));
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
  e.loop(columns.getWhole().clusters, 1,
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
                     getMostUnits(getClusterTable(op.getWeight().getType()),
                                  shape.weight.getStepChannels())};
  builder.launch(spec, arguments, std::ssize(parts));
}
