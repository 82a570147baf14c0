//===- ClusteringTest.cpp - Clusters and their grids ----------------------===//

#include "Quantize/Clustering.h"
#include "Quantize/Statistics.h"

#include <gtest/gtest.h>

using namespace mlir;
using namespace mlir::rptq;
using Indices = SmallVector<int32_t>;

static Clusters cluster(ArrayRef<float> points, int64_t count) {
  Matrix features(std::ssize(points), 1);
  llvm::copy(points, features.flat().begin());
  std::mt19937_64 random(points.size());
  return clusterByKMeans(features, count, random);
}

TEST(KMeans, FindsGroupsLargestFirst) {
  Clusters clusters = cluster({1, 50, 1.2F, -9, 51, 0.9F}, 3);
  EXPECT_EQ(clusters.channels, (Indices{1, 4, 3, 0, 2, 5}));
  EXPECT_EQ(clusters.sizes, (Indices{2, 1, 3}));
}

TEST(KMeans, LeavesNoClusterEmpty) {
  EXPECT_EQ(cluster({1, 2, 3}, 32).sizes, (Indices{1, 1, 1}));
  EXPECT_EQ(cluster({4, 4, 4, 4}, 3).sizes, (Indices{4}));
}

TEST(EqualClusters, FillWholeVectorsAndHeads) {
  EXPECT_EQ(cutEqualClusters(256), (Indices{128, 128}));
  EXPECT_EQ(cutEqualClusters(192), (Indices{64, 64, 64}));
  EXPECT_EQ(cutEqualClusters(150), (Indices{128, 22}));
  EXPECT_EQ(cutEqualClusters(240, 128, 80), (Indices{80, 80, 80}));
}

TEST(EqualClusters, SortBySizeAndKeepTiesInOrder) {
  EXPECT_EQ(rankLargestFirst({1, 3, 1, 2}), (Indices{1, 3, 0, 2}));
}

TEST(Grid, CoversAnyRange) {
  for (auto [min, max] : {std::pair(-1.0F, 2.0F), std::pair(-7.0F, -5.0F),
                          std::pair(3.0F, 3.0F), std::pair(0.0F, 0.0F)}) {
    Grid grid = Grid::cover(min, max, 15);
    EXPECT_TRUE(std::isnormal(grid.scale));
    EXPECT_EQ(grid.scale, fromBFloat16(toBFloat16(grid.scale)));
    EXPECT_TRUE(grid.zeroPoint >= 0 && grid.zeroPoint <= 15);
    EXPECT_LE(grid.scale * (-0.5F - grid.zeroPoint), min);
    EXPECT_GE(grid.scale * (15.5F - grid.zeroPoint), max);
  }
}

TEST(Moments, CountEachTokenByItsWeight) {
  Matrix sample(3, 1);
  llvm::copy(std::array{1000.0F, 1.0F, 5.0F}, sample.flat().begin());
  Matrix weights(1, 3);
  llvm::copy(std::array{0.0F, 3.0F, 1.0F}, weights.flat().begin());
  ChannelMoments moments(sample, 1, weights);
  EXPECT_EQ(moments.mean[0], 2);
  EXPECT_EQ(moments.variance[0], 3);
  EXPECT_EQ(moments.fourth[0], 21);
}
