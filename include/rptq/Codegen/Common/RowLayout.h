//===- RowLayout.h - Activations in memory --------------------------------===//
//
// A float row is its floats. A quantized row is a signed byte for each code,
// then a scale for each cluster, then each cluster's sum of codes as a float.
//
// Clusters that are not equal runs of whole vectors are *ragged*. Each is then
// padded with zero codes out to vector boundaries, and moved up by a vector for
// each cluster before it. With vectors of 4 and clusters of 3 and 5:
//
//   channels  a a a b | b b b b
//   codes     a a a 0 | 0 0 0 b | b b b b
//
// A cluster thus meets whole words of a panel, and the zeros cancel what
// belongs to its neighbours. Weights and the cache need no padding.
//
//===----------------------------------------------------------------------===//

#ifndef RPTQ_CODEGEN_COMMON_ROWLAYOUT_H
#define RPTQ_CODEGEN_COMMON_ROWLAYOUT_H

#include "rptq/Codegen/Common/DotInstruction.h"
#include "rptq/Dialect/RPTQ/IR/RPTQTypes.h"

namespace mlir::rptq {

/// What a kernel's code needs to know about an activation. The rest is data.
struct RowLayout {
  static RowLayout get(Type tensor, int64_t lanes);

  bool isQuantized() const { return bits != 0; }
  bool hasOwnScales() const { return isQuantized() && !isStatic; }
  bool isRagged() const { return clusterSize == 0; }
  int64_t getCodeBytes() const;
  int64_t getRowBytes() const;
  bool operator==(const RowLayout &) const = default;

  int64_t lanes = 0;
  int64_t channels = 0;
  int64_t clusters = 0;
  /// 0 if ragged. Float rows are worked on in runs, which count as clusters;
  /// the last may be short.
  int64_t clusterSize = 0;
  /// 0 for floats.
  unsigned bits = 0;
  bool isStatic = false;
  bool isFitted = false;
};

/// The record of a cluster in a tensor's table.
struct ClusterRecord {
  int32_t begin;
  int32_t end;
  /// 1 unless static.
  float scale;
  /// For the signed codes of a row; 0 unless static.
  float zeroPoint;
};

std::vector<ClusterRecord> getClusterTable(Type tensor);

/// The whole clusters of a result that one task computes.
struct PartRecord {
  int32_t begin;
  int32_t end;
  int32_t firstCluster;
  int32_t endCluster;
};

/// Cuts a result into parts, for a kernel that computes `unit` channels at a
/// time. A unit that two parts share is computed by both.
std::vector<PartRecord> getPartTable(Type tensor, int64_t unit);

/// The most units that one record touches, rounded up to a power of two so that
/// more layers share a kernel.
template <typename Record>
int64_t getMostUnits(const std::vector<Record> &table, int64_t unit) {
  int64_t most = 1;
  for (const Record &record : table)
    most = std::max(most, (record.end - 1) / unit - record.begin / unit + 1);
  return static_cast<int64_t>(llvm::PowerOf2Ceil(most));
}

/// A `PartRecord`, in a kernel.
struct Part {
  static Part load(Emitter &e, const Array &table, const Expr &index);

  Interval channels;
  Interval clusters;
};

/// An activation, in a kernel.
class Rows {
public:
  Rows(Emitter &e, const RowLayout &layout, const Array &data,
       const Array &clusterTable)
      : layout(layout), e(e), data(data), table(clusterTable) {}

  Part getWhole() const { return {{0, layout.channels}, {0, layout.clusters}}; }
  Interval getChannels(const Expr &cluster) const;
  /// The runs of `size` channels that `cluster` touches.
  Interval getRuns(const Expr &cluster, int64_t size) const;
  Expr getStaticScale(const Expr &cluster) const;
  Expr getStaticZeroPoint(const Expr &cluster) const;

  Array getFloats(const Expr &row) const;
  /// The codes of `cluster`, indexed by channel.
  Array getCodes(const Expr &row, const Expr &cluster) const;
  /// The floats or codes of `cluster`, as words.
  Array getWords(const Expr &row, const Expr &cluster) const;
  Array getScales(const Expr &row) const;
  Array getCodeSums(const Expr &row) const;
  RowTerms getTerms(const Expr &row, const Expr &cluster) const {
    return {getScales(row)[cluster], getCodeSums(row)[cluster]};
  }

  /// Stores `part` of a row, quantizing it if the layout says so. `compute`
  /// gives the vector at a channel, and may be asked twice; lanes outside the
  /// part are ignored.
  void store(const Expr &row, const Part &part,
             function_ref<Expr(Expr channel)> compute) const;

  const RowLayout layout;

private:
  /// Rounds a cluster of a row, as `rptq.quantize` does.
  void quantize(const Expr &row, const Expr &cluster,
                function_ref<Expr(Expr)> compute) const;

  Emitter &e;
  Array data;
  Array table;
};

} // namespace mlir::rptq

#endif // RPTQ_CODEGEN_COMMON_ROWLAYOUT_H
