//===- Clustering.h - Group channels that are alike -----------------------===//

#ifndef RPTQ_LIB_QUANTIZE_CLUSTERING_H
#define RPTQ_LIB_QUANTIZE_CLUSTERING_H

#include "rptq/Support/Matrix.h"
#include "llvm/ADT/Sequence.h"

#include <random>

namespace mlir::rptq {

/// An order of channels, cut into consecutive clusters.
struct Clusters {
  static Clusters inOrder(ArrayRef<int32_t> sizes) {
    return {llvm::to_vector(llvm::seq(llvm::sum_of(sizes))),
            llvm::to_vector(sizes)};
  }

  /// With each run of `size` channels, which no cluster crosses, there `times`
  /// times in a row.
  Clusters repeat(int64_t size, int64_t times) const;

  /// Adds clusters of the next `other.channels.size()` channels.
  void append(const Clusters &other);

  SmallVector<int32_t> channels;
  SmallVector<int32_t> sizes;
};

/// Clusters the rows of `features` by k-means, into at most `count` clusters,
/// none of them empty. The cluster farthest from the origin comes first.
Clusters clusterByKMeans(const Matrix &features, int64_t count,
                         std::mt19937_64 &random);

/// The indices of `values`. Ties stay in order.
SmallVector<int32_t> rankLargestFirst(ArrayRef<double> values);

/// Equal clusters of about `width` channels, each of whole runs of `unit`.
SmallVector<int32_t> cutEqualClusters(int64_t channels, int64_t width = 128,
                                      int64_t unit = 1);

/// At most `count` clusters, whose sizes differ by at most one.
SmallVector<int32_t> cutEvenly(int64_t channels, int64_t count);

} // namespace mlir::rptq

#endif // RPTQ_LIB_QUANTIZE_CLUSTERING_H
