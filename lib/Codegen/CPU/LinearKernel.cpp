//===- LinearKernel.cpp - Linear layers -----------------------------------===//
//
// A task takes one cluster of one panel at a time, which then stays in the
// first-level cache while all of the task's rows pass over it. Float totals
// wait in scratch between clusters, and the epilogue reads them from there.
//
//===----------------------------------------------------------------------===//

#include "ClusterProduct.h"
#include "Kernels.h"

using namespace mlir;
using namespace mlir::rptq;
using namespace mlir::rptq::cpu;

namespace {
struct LinearSpec : LinearShape {
  static StringRef getName() { return "linear"; }
  SmallVector<Schedule> getSchedules() const;
  void emit(Frame &frame, const Schedule &schedule) const;
  bool operator==(const LinearSpec &) const = default;

  /// The first of these is `weight`.
  std::vector<PanelLayout> planes;
  /// Bounds on the panels in a part, and on the steps in a cluster.
  int64_t partPanels;
  int64_t clusterSteps;
};

} // namespace

SmallVector<Schedule> LinearSpec::getSchedules() const {
  // Unpacking in registers, or keeping a cluster's terms there, takes those of
  // a third of the tile. The instructions of the small form are too many for
  // that to pay.
  int64_t smallTile = dot.tileRows * 2 / 3;
  int64_t tileRows = dot.isFloat() || dot.emitSmall ? dot.tileRows : smallTile;
  // More rows spread the cost of unpacking; this many keep a part's totals
  // inside the second-level cache.
  constexpr int64_t kMostRows = 256;
  constexpr int64_t kMostTotals = 1 << 17;
  int64_t rows = std::min(kMostRows, kMostTotals / (partPanels * weight.width));
  return {
      {"decode", kMostDecodeRows, kMostDecodeRows, smallTile},
      {"prefill", kMaxStepRows,
       llvm::divideCeilSigned(std::max<int64_t>(rows, 1), tileRows) * tileRows,
       tileRows}};
}

void LinearSpec::emit(Frame &frame, const Schedule &schedule) const {
  Emitter &e = frame.e;
  int64_t width = weight.width;
  Part part = Part::load(e, frame["parts"], frame.part);
  Interval panels = {part.channels.begin / width,
                     ceilDiv(part.channels.end, width)};
  // A tile of the bias, which the first cluster starts from, and then totals by
  // panel and row.
  Array bias = frame.allocate(
      e.f32, (schedule.tileRows + partPanels * schedule.mostTaskRows) * width);
  auto getOffset = [&](const Expr &panel, const Expr &row) {
    return (schedule.tileRows + (panel - panels.begin) * schedule.mostTaskRows +
            (row - frame.rows.begin)) *
           width;
  };
  // Quantizing reads each value twice, so any other work is done first.
  bool finishesFirst = result.isQuantized() && (activation || multiplier);

  e.loop(panels, 1, [&](Expr index) {
    for (int64_t column = 0; column < width; column += e.lanes) {
      Expr values = frame["bias"].as(e.f32).load(index * width + column);
      frame["bias"].as(e.f32).prefetch((index + 1) * width + column);
      for (int64_t row : llvm::seq(schedule.tileRows))
        bias.store(row * width + column, values);
    }
    auto getTotals = [&](Expr row) { return bias + getOffset(index, row); };
    auto getOld = [&](const Expr &cluster, Expr row) {
      return bias + select(0 < cluster, getOffset(index, row), 0);
    };
    for (const PanelLayout &plane : planes) {
      Panel panel(e, plane, frame["weight"], index);
      Interval clusters = plane.isQuantized() ? plane.getClusters()
                                              : Interval{0, columns.clusters};
      e.loop(clusters, 1, [&](Expr cluster) {
        ClusterProduct(*this, clusterSteps, frame, schedule, plane, panel,
                       cluster)
            .emit(std::bind_front(getOld, cluster), getTotals);
      });
    }
    if (finishesFirst)
      e.loop(frame.rows, 1, [&](Expr row) {
        for (int64_t column = 0; column < width; column += e.lanes)
          getTotals(row).store(column,
                               finish(frame, row, index * width + column,
                                      getTotals(row).load(column)));
      });
  });

  e.loop(frame.rows, 1, [&](Expr row) {
    frame.getRows("result", result).store(row, part, [&](Expr channel) {
      Expr total = bias.load(getOffset(channel / width, row) + channel % width);
      return finishesFirst ? total : finish(frame, row, channel, total);
    });
  });
}

void cpu::planLinear(LinearOp op, ProgramBuilder &builder) {
  std::vector<PartRecord> parts =
      getPartTable(op.getType(), builder.dot.getPanelWidth());
  Arguments arguments = {{"parts", builder.addTable(parts)}};
  LinearShape shape = LinearShape::get(op, builder.get(op), arguments, builder);
  const PanelLayout &weight = shape.weight;
  Planes planes = Planes::get(op, shape.dot);
  LinearSpec spec = {shape, planes.scanned, getMostUnits(parts, weight.width),
                     getMostUnits(getClusterTable(op.getWeight().getType()),
                                  weight.getStepChannels())};

  rptq_runtime::Launch &launch =
      builder.launch(spec, arguments, std::ssize(parts));
  launch.label +=
      llvm::formatv(" {0} x {1}, {2} bits", weight.rows, shape.columns.channels,
                    planes.scanned.back().packing.bits);
  launch.work = {.multiplyAdds = weight.rows * shape.columns.channels,
                 .weightBytes = weight.getBytes(),
                 .streamOffset =
                     builder.addMatrix(op.getWeight(), planes.scanned).offset,
                 .streamBytes = weight.getScalesOffset()};
  if (planes.remainder)
    planShortlist(op, *planes.remainder, builder);
}
