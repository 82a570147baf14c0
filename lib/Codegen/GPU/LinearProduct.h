//===- LinearProduct.h - The main loops of linear layers ------------------===//
//
// Each warp of a block multiplies one panel by the block's rows, a *chunk* at a
// time: up to 128 channels of one cluster, summed in integers and scaled once.
//
//===----------------------------------------------------------------------===//

#ifndef RPTQ_LIB_CODEGEN_GPU_LINEARPRODUCT_H
#define RPTQ_LIB_CODEGEN_GPU_LINEARPRODUCT_H

#include "WarpTile.h"
#include "rptq/Codegen/Common/Linear.h"

namespace mlir::rptq::cuda {

/// The most instructions' depths in a chunk.
inline constexpr int64_t kChunkDepths = 4;

/// A chunk, where chunks are not simply equal clusters.
struct ChunkRecord {
  int32_t cluster;
  int32_t firstDepth;
  int32_t depths;
  /// The cluster's zero points are applied with its first chunk alone.
  int32_t isFirst;
};

std::vector<ChunkRecord> getChunkTable(Type weight);

class LinearProduct {
public:
  /// For panel number `panel`, and `groups` groups of the frame's rows. The
  /// frame has the table "chunks".
  LinearProduct(const LinearShape &shape, Frame &frame, const Expr &panel,
                int64_t groups);

  /// The totals over `chunks`, with the operands read straight into registers.
  /// That suits few rows, where each weight is used once.
  Exprs stream(const Interval &chunks);

  /// The totals over all `chunks`, which are copied ahead to `stages`.
  Exprs pipeline(int64_t chunks, const Array &stages);
  /// The shared memory that `pipeline` needs.
  int64_t getPipelineBytes() const;

  /// As `stream`, for a float input.
  Exprs multiplyFloats(const Interval &chunks);

private:
  struct Chunk;
  struct Stage;

  Chunk getChunk(const Expr &index) const;
  Stage getStage(const Array &stages, const Expr &chunk) const;
  Expr getRow(const Expr &row) const;
  Interval getWords(const Chunk &chunk) const;
  Array getPacked(const Expr &word) const;
  Array getStaged(const Chunk &chunk, const Stage &stage,
                  const Expr &word) const;
  Exprs multiplyChunk(const Chunk &chunk, ArrayRef<Expr> totals,
                      function_ref<Expr(Expr word)> loadPacked,
                      function_ref<SmallVector<WordPair>(Expr depth)> loadRows,
                      function_ref<RowTerms(int64_t index)> loadTerms);
  void fetch(const Chunk &chunk, const Stage &stage);
  Exprs multiplyStage(const Chunk &chunk, const Stage &stage,
                      ArrayRef<Expr> totals);

  const LinearShape &shape;
  Frame &frame;
  BlockEmitter &e;
  WarpTile tile;
  Rows input;
  Panel panel;
  int64_t groups;
};

} // namespace mlir::rptq::cuda

#endif // RPTQ_LIB_CODEGEN_GPU_LINEARPRODUCT_H
