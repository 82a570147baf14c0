//===- RowLayout.cpp - Activations in memory ------------------------------===//

#include "rptq/Codegen/Common/RowLayout.h"

#include "rptq/Codegen/Common/Math.h"

using namespace mlir;
using namespace mlir::rptq;

/// A whole number of panels on every target.
static constexpr int32_t kFloatRun = 64;

RowLayout RowLayout::get(Type tensor, int64_t lanes) {
  int64_t channels = getNumChannels(tensor);
  QuantizedType type = getQuantization(tensor);
  if (!type)
    return {lanes, channels, llvm::divideCeilSigned(channels, kFloatRun),
            kFloatRun};
  ArrayRef<int32_t> sizes = type.getClusterSizes();
  bool isEqual = llvm::all_equal(sizes) && sizes.front() % lanes == 0;
  return {.lanes = lanes,
          .channels = channels,
          .clusters = type.getNumClusters(),
          .clusterSize = isEqual ? sizes.front() : 0,
          .bits = type.getBits(),
          .isStatic = type.isStatic(),
          .isFitted = type.getScaling() == Scaling::Fitted};
}

int64_t RowLayout::getCodeBytes() const {
  int64_t vectors = llvm::divideCeilSigned(channels, lanes);
  return (vectors + (isRagged() ? clusters - 1 : 0)) * lanes;
}

int64_t RowLayout::getRowBytes() const {
  constexpr int64_t kFloat = sizeof(float);
  if (!isQuantized())
    return channels * kFloat;
  return llvm::divideCeilSigned(getCodeBytes() + 2 * clusters * kFloat,
                                kCacheLine) *
         kCacheLine;
}

std::vector<ClusterRecord> rptq::getClusterTable(Type tensor) {
  std::vector<ClusterRecord> table;
  QuantizedType type = getQuantization(tensor);
  if (!type) {
    auto channels = static_cast<int32_t>(getNumChannels(tensor));
    for (int32_t begin = 0; begin < channels; begin += kFloatRun)
      table.push_back({begin, std::min(begin + kFloatRun, channels), 1, 0});
    return table;
  }
  SmallVector<int32_t> bounds = type.getClusterBounds();
  for (int64_t cluster : llvm::seq(type.getNumClusters())) {
    ClusterRecord record = {bounds[cluster], bounds[cluster + 1], 1, 0};
    if (type.isStatic()) {
      record.scale = type.getScales()[cluster];
      record.zeroPoint = static_cast<float>(type.getZeroPoints()[cluster] -
                                            (1 << (type.getBits() - 1)));
    }
    table.push_back(record);
  }
  return table;
}

std::vector<PartRecord> rptq::getPartTable(Type tensor, int64_t unit) {
  // A part this wide spends at most a fifth of its work on a shared unit.
  int64_t wideEnough = 4 * unit;
  std::vector<PartRecord> parts;
  int32_t index = 0;
  for (const ClusterRecord &cluster : getClusterTable(tensor)) {
    if (parts.empty() || parts.back().end % unit == 0 ||
        parts.back().end - parts.back().begin >= wideEnough)
      parts.push_back({cluster.begin, 0, index, 0});
    parts.back().end = cluster.end;
    parts.back().endCluster = ++index;
  }
  return parts;
}

/// The field at `offset` in record `index` of a table of `Record`.
template <typename Record>
static Array getField(const Array &table, const Expr &index, size_t offset,
                      Type type) {
  return (table + (index * sizeof(Record) + offset)).as(type);
}

Part Part::load(Emitter &e, const Array &table, const Expr &index) {
  auto field = [&](size_t offset) {
    return getField<PartRecord>(table, index, offset, e.i32).loadIndex(0);
  };
  return {
      {field(offsetof(PartRecord, begin)), field(offsetof(PartRecord, end))},
      {field(offsetof(PartRecord, firstCluster)),
       field(offsetof(PartRecord, endCluster))}};
}

Interval Rows::getChannels(const Expr &cluster) const {
  if (layout.isRagged() || layout.channels % layout.clusterSize != 0) {
    auto field = [&](size_t offset) {
      return getField<ClusterRecord>(table, cluster, offset, e.i32)
          .loadIndex(0);
    };
    return {field(offsetof(ClusterRecord, begin)),
            field(offsetof(ClusterRecord, end))};
  }
  Expr begin = cluster * layout.clusterSize;
  return {begin, begin + layout.clusterSize};
}

Interval Rows::getRuns(const Expr &cluster, int64_t size) const {
  // Written so that LLVM sees a constant trip count.
  if (layout.isQuantized() && !layout.isRagged() &&
      layout.clusterSize % size == 0) {
    int64_t runs = layout.clusterSize / size;
    return {cluster * runs, cluster * runs + runs};
  }
  Interval channels = getChannels(cluster);
  return {channels.begin / size, ceilDiv(channels.end, size)};
}

Expr Rows::getStaticScale(const Expr &cluster) const {
  return getField<ClusterRecord>(table, cluster, offsetof(ClusterRecord, scale),
                                 e.f32)[0];
}

Expr Rows::getStaticZeroPoint(const Expr &cluster) const {
  return getField<ClusterRecord>(table, cluster,
                                 offsetof(ClusterRecord, zeroPoint), e.f32)[0];
}

Array Rows::getFloats(const Expr &row) const {
  return (data + row * layout.getRowBytes()).as(e.f32);
}

Array Rows::getCodes(const Expr &row, const Expr &cluster) const {
  Array codes = data + row * layout.getRowBytes();
  return layout.isRagged() ? codes + cluster * layout.lanes : codes;
}

Array Rows::getWords(const Expr &row, const Expr &cluster) const {
  return layout.isQuantized() ? getCodes(row, cluster).as(e.i32)
                              : getFloats(row);
}

Array Rows::getScales(const Expr &row) const {
  return (data + (row * layout.getRowBytes() + layout.getCodeBytes()))
      .as(e.f32);
}

Array Rows::getCodeSums(const Expr &row) const {
  return getScales(row) + layout.clusters;
}

void Rows::quantize(const Expr &row, const Expr &cluster,
                    function_ref<Expr(Expr)> compute) const {
  Interval vectors = getRuns(cluster, layout.lanes);
  auto keepOwn = [&](const Expr &channel, const Expr &value, double other) {
    return layout.isRagged()
               ? select(e.lanesIn(channel, getChannels(cluster)), value, other)
               : value;
  };

  int64_t maxCode = (1 << (layout.bits - !layout.isFitted)) - 1;
  Expr zeros = e.vector(e.f32, 0);
  Expr scale;
  Expr inverse;
  if (layout.isStatic) {
    scale = getStaticScale(cluster);
    inverse = 1 / scale;
  } else {
    Expr ranges = e.foldOne(vectors, 1, zeros, [&](Expr vector, Expr range) {
      Expr channel = vector * layout.lanes;
      return max(range, keepOwn(channel, abs(compute(channel)), 0));
    });
    Expr range = max(e.maxOfLanes(ranges), QuantizedType::kMinRange);
    float steps = layout.isFitted ? QuantizedType::getFittedSteps(layout.bits)
                                  : static_cast<float>(maxCode);
    scale = range / steps;
    inverse = steps / range;
  }

  // With `kRounder` added.
  auto round = [&](const Expr &steps) {
    if (layout.isFitted)
      return min(max(fma(floor(steps), 2, 1), -maxCode), maxCode) + kRounder;
    if (layout.isStatic)
      return min(max(steps + kRounder + getStaticZeroPoint(cluster),
                     kRounder - maxCode - 1),
                 kRounder + maxCode);
    return steps + kRounder;
  };
  // The sums of the codes, and of the two sides of a fitted scale.
  Exprs sums =
      e.fold(vectors, 1, {e.vector(e.i32, 0), zeros, zeros},
             [&](Expr vector, ArrayRef<Expr> carried) {
               Expr channel = vector * layout.lanes;
               Expr steps = keepOwn(channel, compute(channel) * inverse, 0);
               Expr code = keepOwn(channel, round(steps), kRounder);
               getCodes(row, cluster).store(channel, e.getRoundedByte(code));
               // LLVM gathers the constants of this sum into one.
               Expr integer =
                   code.bitcast(e.i32) -
                   std::bit_cast<int32_t>(static_cast<float>(kRounder));
               return Exprs{carried[0] + integer, fma(steps, steps, carried[1]),
                            fma(steps, code - kRounder, carried[2])};
             });
  if (layout.isFitted) {
    Expr squares = e.sumOfLanes(sums[1]) + QuantizedType::kMinRange;
    scale =
        scale * (squares / (e.sumOfLanes(sums[2]) + QuantizedType::kMinRange));
  }
  getScales(row).store(cluster, scale);
  getCodeSums(row).store(cluster, e.sumOfLanes(sums[0].to(e.f32)));
}

void Rows::store(const Expr &row, const Part &part,
                 function_ref<Expr(Expr)> compute) const {
  if (layout.isQuantized()) {
    e.sharedLoop(part.clusters, 1,
                 [&](Expr cluster) { quantize(row, cluster, compute); });
    return;
  }
  e.sharedLoop(part.channels, layout.lanes, [&](Expr channel) {
    getFloats(row).storeWithin(layout.channels, channel, compute(channel));
  });
}
