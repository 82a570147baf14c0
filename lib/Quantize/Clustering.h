//===- Clustering.h - Group channels that are alike -----------------------===//

#ifndef RPTQ_LIB_QUANTIZE_CLUSTERING_H
#define RPTQ_LIB_QUANTIZE_CLUSTERING_H

#include "rptq/Support/Matrix.h"

#include <random>

namespace mlir::rptq {

/// An order of channels, cut into consecutive clusters.
struct Clusters {
  /// Adds clusters of the next `other.channels.size()` channels.
  void append(const Clusters &other);

  SmallVector<int32_t> channels;
  SmallVector<int32_t> sizes;
};

/// Clusters the rows of `features` by k-means, into at most `count` clusters,
/// none of them empty. The cluster farthest from the origin comes first.
Clusters clusterByKMeans(const Matrix &features, int64_t count,
                         std::mt19937_64 &random);

/// Sorts channels by `size`, largest first, and cuts equal clusters.
Clusters clusterBySize(ArrayRef<double> size);

/// Equal clusters for `channels` channels, each of whole runs of `unit`.
SmallVector<int32_t> cutEqualClusters(int64_t channels, int64_t unit = 1);

} // namespace mlir::rptq

#endif // RPTQ_LIB_QUANTIZE_CLUSTERING_H
