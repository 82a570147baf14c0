//===- LinearKernel.cpp - Linear layers -----------------------------------===//
//
// A block computes a tile of 128 columns, which holds whole clusters of the
// result, so that its epilogue can quantize them. With few rows, tiles alone
// would leave most of the card idle, so each is split along the input too.
// Those blocks leave their totals in global memory, and the last to finish adds
// them up, in a fixed order, and runs the epilogue.
//
//===----------------------------------------------------------------------===//

#include "Kernels.h"
#include "LinearProduct.h"

using namespace mlir;
using namespace mlir::rptq;
using namespace mlir::rptq::cuda;

static constexpr int64_t kTilePanels = 4;
static constexpr int64_t kTileColumns = kTilePanels * kMMA.getPanelWidth();
/// With this between rows, the stores of a quarter warp miss each other's
/// banks.
static constexpr int64_t kTotalsPitch = kTileColumns + kLaneColumns;
/// A lane holds two sums of each kind for each row, which is 128 registers.
static constexpr int64_t kPrefillRows = 64;
/// Four blocks for each multiprocessor of the largest target keep 4 MB of loads
/// in flight, which is more than its bandwidth times its latency.
static constexpr int64_t kEnoughBlocks = int64_t{4} * 132;

namespace {
struct LinearSpec : LinearShape {
  static StringRef getName() { return "linear"; }
  SmallVector<Schedule> getSchedules() const;
  void emit(Frame &frame, const Schedule &schedule) const;
  bool operator==(const LinearSpec &) const = default;

  int64_t getSplits() const {
    return llvm::divideCeilSigned(chunks, splitChunks);
  }
  void emitEpilogue(Frame &frame, const Expr &tile, const Array &totals,
                    function_ref<Expr(Expr row, Expr column)> loadTotal) const;

  int64_t chunks;
  /// The chunks that one block takes when there are few rows.
  int64_t splitChunks;
};
} // namespace

SmallVector<Schedule> LinearSpec::getSchedules() const {
  auto get = [](StringRef name, int64_t mostRows, int64_t rows,
                int64_t splits) {
    return Schedule{name,  mostRows, rows, rows, kTilePanels * kWarpSize,
                    splits};
  };
  return {get("decode8", kMMA.tileRows, kMMA.tileRows, getSplits()),
          get("decode16", kMostDecodeRows, kMostDecodeRows, getSplits()),
          get("prefill", kMaxStepRows,
              dot.isFloat() ? kMostDecodeRows : kPrefillRows, 1)};
}

void LinearSpec::emitEpilogue(Frame &frame, const Expr &tile,
                              const Array &totals,
                              function_ref<Expr(Expr, Expr)> loadTotal) const {
  Emitter &e = frame.e;
  Part part = Part::load(e, frame["parts"], tile);
  Expr first = part.channels.begin;
  // A lane reads back only what it wrote itself, so no barrier is needed.
  e.sharedLoop(frame.rows, 1, [&](Expr row) {
    Array finished = totals + (row - frame.rows.begin) * kTotalsPitch;
    e.loop(part.channels, e.lanes, [&](Expr channel) {
      Expr total = loadTotal(row - frame.rows.begin, channel - first);
      total = total + frame["bias"].as(e.f32).load(channel);
      finished.store(channel - first, finish(frame, row, channel, total));
    });
    frame.getRows("result", result).store(row, part, [&](Expr channel) {
      return finished.load(channel - first);
    });
  });
}

void LinearSpec::emit(Frame &frame, const Schedule &schedule) const {
  BlockEmitter &e = BlockEmitter::of(frame);
  int64_t rows = schedule.tileRows;
  Expr tile = frame.part / schedule.splits;
  Expr split = frame.part % schedule.splits;
  // Warps past the last panel repeat it, and the epilogue ignores them.
  LinearProduct product(
      *this, frame, min(tile * kTilePanels + e.warp, weight.getPanels() - 1),
      rows / kMMA.tileRows);

  bool isPipelined = rows > kMostDecodeRows;
  Array scratch = frame.allocate(
      e.i8, std::max(isPipelined ? product.getPipelineBytes() : 0,
                     rows * kTotalsPitch * int64_t{sizeof(float)}));
  Interval own = {0, chunks};
  if (schedule.splits > 1)
    own = {split * splitChunks, min((split + 1) * splitChunks, chunks)};
  Exprs sums = dot.isFloat() ? product.multiplyFloats(own)
               : isPipelined ? product.pipeline(chunks, scratch)
                             : product.stream(own);

  WarpTile lanes(e);
  auto storeSums = [&](const Array &to, int64_t pitch) {
    for (int64_t index : llvm::seq(std::ssize(sums))) {
      Expr row = lanes.getSumRow(index);
      e.branch(frame.rows.begin + row < frame.rows.end, [&] {
        to.store(row * pitch + e.warp * weight.width + lanes.firstColumn,
                 sums[index]);
      });
    }
  };

  Array totals = scratch.as(e.f32);
  if (schedule.splits == 1) {
    storeSums(totals, kTotalsPitch);
    e.synchronize();
    emitEpilogue(frame, tile, totals, [&](Expr row, Expr column) {
      return totals.load(row * kTotalsPitch + column);
    });
    return;
  }

  auto getPartial = [&](const Expr &of) {
    return frame["partials"].as(e.f32) +
           (tile * schedule.splits + of) * (rows * kTileColumns);
  };
  storeSums(getPartial(split), kTileColumns);
  e.branch(e.arriveLast(frame["arrivals"].as(e.i32) + tile, schedule.splits),
           [&] {
             emitEpilogue(frame, tile, totals, [&](Expr row, Expr column) {
               return e.foldOne({0, schedule.splits}, 1, e.vector(e.f32, 0),
                                [&](Expr of, Expr sum) {
                                  return sum + getPartial(of).load(
                                                   row * kTileColumns + column);
                                });
             });
           });
}

/// A part for each tile, unless a cluster lies in two.
static std::optional<std::vector<PartRecord>> getTiles(Type result) {
  std::vector<PartRecord> tiles = getPartTable(result, kTileColumns);
  for (const PartRecord &tile : tiles)
    if (tile.begin % kTileColumns != 0 || tile.end - tile.begin > kTileColumns)
      return std::nullopt;
  return tiles;
}

static void launchLinear(LinearOp op, const Operand &result,
                         ProgramBuilder &builder) {
  std::vector<PartRecord> tiles = *getTiles(result.type);
  std::vector<ChunkRecord> chunks = getChunkTable(op.getWeight().getType());
  Arguments arguments = {{"parts", builder.addTable(tiles)},
                         {"chunks", builder.addTable(chunks)}};
  LinearSpec spec = {LinearShape::get(op, result, arguments, builder),
                     std::ssize(chunks),
                     std::clamp<int64_t>(std::ssize(chunks) *
                                             std::ssize(tiles) / kEnoughBlocks,
                                         1, std::ssize(chunks))};
  if (spec.getSplits() > 1) {
    int64_t floats =
        std::ssize(tiles) * spec.getSplits() * kMostDecodeRows * kTileColumns;
    arguments.emplace_back(
        "partials", builder.addTemporary(floats * int64_t{sizeof(float)}));
    arguments.emplace_back(
        "arrivals", builder.addTable(std::vector<int32_t>(tiles.size())));
  }
  builder.launch(spec, arguments, std::ssize(tiles));
}

void cuda::planLinear(LinearOp op, ProgramBuilder &builder) {
  Operand result = builder.get(op);
  if (getTiles(result.type)) {
    launchLinear(op, result, builder);
    return;
  }
  // No block would see the whole of some cluster, so quantizing comes after.
  RankedTensorType type = result.type.clone(Float32Type::get(op.getContext()));
  Operand floats = {
      type, builder.addTemporary(RowLayout::get(type, kWarpSize).getRowBytes() *
                                 kMaxStepRows)};
  launchLinear(op, floats, builder);
  planCopy(floats, result, builder);
}
