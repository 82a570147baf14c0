//===- LinearProduct.cpp - The main loops of linear layers ----------------===//

#include "LinearProduct.h"

using namespace mlir;
using namespace mlir::rptq;
using namespace mlir::rptq::cuda;

/// What one lane loads or copies at a time.
static constexpr int64_t kPieceBytes = 16;
static constexpr int64_t kChunkBytes = kChunkDepths * kDepth;
/// With this between rows, the eight of an `ldmatrix` lie in different banks.
static constexpr int64_t kRowPitch = kChunkBytes + kPieceBytes;
/// One being multiplied, and two on their way to cover memory's latency.
static constexpr int64_t kStages = 3;

std::vector<ChunkRecord> cuda::getChunkTable(Type weight) {
  std::vector<ChunkRecord> chunks;
  int32_t index = 0;
  for (const ClusterRecord &cluster : getClusterTable(weight)) {
    int32_t begin = cluster.begin / kDepth;
    int32_t end = (cluster.end - 1) / kDepth + 1;
    for (int32_t first = begin; first < end; first += kChunkDepths)
      chunks.push_back({index, first,
                        std::min<int32_t>(kChunkDepths, end - first),
                        first == begin});
    ++index;
  }
  return chunks;
}

struct LinearProduct::Chunk {
  Expr cluster;
  Expr firstDepth;
  /// A literal where it is the same for all chunks.
  Expr depths;
  /// 1 or 0.
  Expr isFirst;
};

/// A chunk's operands in shared memory.
struct LinearProduct::Stage {
  /// By word and thread: each piece is read by the thread that copied
  /// it.
  Array weights;
  Array codes;
  /// The scale of each row, and then the sum of its codes.
  Array terms;
};

LinearProduct::LinearProduct(const LinearShape &shape, Frame &frame,
                             const Expr &panel, int64_t groups)
    : shape(shape), frame(frame), e(BlockEmitter::of(frame)), tile(e),
      input(frame.getRows("input", shape.input)),
      panel(e, shape.weight, frame["weight"], panel), groups(groups) {}

LinearProduct::Chunk LinearProduct::getChunk(const Expr &index) const {
  int64_t size = shape.columns.clusterSize;
  if (!shape.columns.isRagged() && size <= kChunkBytes)
    return {index, index * (size / kDepth), size / kDepth, 1};
  auto field = [&](size_t offset) {
    return (frame["chunks"] + (index * sizeof(ChunkRecord) + offset)).as(e.i32);
  };
  return {field(offsetof(ChunkRecord, cluster)).loadIndex(0),
          field(offsetof(ChunkRecord, firstDepth)).loadIndex(0),
          field(offsetof(ChunkRecord, depths)).loadIndex(0),
          field(offsetof(ChunkRecord, isFirst))[0].to(e.f32)};
}

/// A tile's rows past the end repeat the last one, and are never stored.
Expr LinearProduct::getRow(const Expr &row) const {
  return min(frame.rows.begin + row, frame.rows.end - 1);
}

/// Of each stream. A depth is two of its operands.
Interval LinearProduct::getWords(const Chunk &chunk) const {
  return {shape.weight.packing.getFirstWord(2 * chunk.firstDepth),
          shape.weight.packing.getWords(2 * (chunk.firstDepth + chunk.depths))};
}

/// The lane's piece of a word. The warp's pieces are 512 bytes in a row.
Array LinearProduct::getPacked(const Expr &word) const {
  return panel.getWords(word, tile.word) + tile.firstColumn;
}

Array LinearProduct::getStaged(const Chunk &chunk, const Stage &stage,
                               const Expr &word) const {
  return stage.weights +
         ((word - getWords(chunk).begin) * e.threads + e.thread) * kLaneColumns;
}

/// `loadRows` counts depths from the chunk's first.
Exprs LinearProduct::multiplyChunk(
    const Chunk &chunk, ArrayRef<Expr> totals,
    function_ref<Expr(Expr)> loadPacked,
    function_ref<SmallVector<WordPair>(Expr)> loadRows,
    function_ref<RowTerms(int64_t)> loadTerms) {
  PanelTerms terms =
      panel.getTerms(chunk.cluster, tile.firstColumn, kLaneColumns);
  terms.negatedZeroPoint = terms.negatedZeroPoint * chunk.isFirst;
  // Where each chunk starts a word, operands are counted from there. Their
  // shifts are then constants, and each word is loaded once.
  const Packing &packing = shape.weight.packing;
  std::optional<int64_t> depths = chunk.depths.getIntegerLiteral();
  bool startsWord = depths && 2 * *depths % packing.getSlices() == 0;
  Expr firstWord = startsWord ? getWords(chunk).begin : 0;
  auto load = [&](const Expr &depth) -> WordPair {
    Expr first = 2 * (startsWord ? depth : chunk.firstDepth + depth);
    auto loadWord = [&](Expr word) { return loadPacked(firstWord + word); };
    return {packing.read(first, loadWord), packing.read(first + 1, loadWord)};
  };
  auto add = [&](const Expr &depth, const WordPair &words,
                 ArrayRef<Expr> carried) {
    Exprs sums(carried);
    for (auto [group, rows] : llvm::enumerate(loadRows(depth)))
      tile.multiply(MutableArrayRef(sums).slice(group * kLaneRows, kLaneRows),
                    words, rows);
    return sums;
  };

  Exprs sums = tile.getZeros(e.i32, groups);
  if (depths) {
    // All of the chunk's loads are in flight before the first is needed.
    auto words = llvm::map_to_vector(llvm::seq(*depths), load);
    for (int64_t depth : llvm::seq(*depths))
      sums = add(depth, words[depth], sums);
  } else {
    sums = e.fold({0, chunk.depths}, 1, sums,
                  [&](Expr depth, ArrayRef<Expr> carried) {
                    return add(depth, load(depth), carried);
                  });
  }
  for (int64_t index : llvm::seq(std::ssize(sums)))
    sums[index] = addCluster(totals[index], sums[index].to(e.f32),
                             loadTerms(index), terms);
  return sums;
}

Exprs LinearProduct::stream(const Interval &chunks) {
  return e.fold(
      chunks, 1, tile.getZeros(e.f32, groups),
      [&](Expr index, ArrayRef<Expr> totals) {
        Chunk chunk = getChunk(index);
        auto loadPacked = [&](Expr word) {
          return getPacked(word).load(0, kLaneColumns);
        };
        auto loadRows = [&](Expr depth) -> SmallVector<WordPair> {
          return llvm::map_to_vector(llvm::seq(groups), [&](int64_t group) {
            Array words =
                input.getWords(getRow(group * kMMA.tileRows + tile.row),
                               chunk.cluster) +
                (chunk.firstDepth + depth) * kMMA.columnWords;
            return tile.loadPair([&](Expr word) { return words[word]; });
          });
        };
        auto loadTerms = [&](int64_t sum) -> RowTerms {
          return input.getTerms(getRow(tile.getSumRow(sum)), chunk.cluster);
        };
        return multiplyChunk(chunk, totals, loadPacked, loadRows, loadTerms);
      });
}

int64_t LinearProduct::getPipelineBytes() const {
  // A chunk may start inside a word, unless each depth fills whole ones.
  const Packing &packing = shape.weight.packing;
  int64_t words =
      packing.getWords(2 * kChunkDepths) + (packing.getSlices() > 2);
  int64_t weights = words * e.threads * kPieceBytes;
  int64_t row = kRowPitch + 2 * int64_t{sizeof(float)};
  return kStages * (weights + groups * kMMA.tileRows * row);
}

LinearProduct::Stage LinearProduct::getStage(const Array &stages,
                                             const Expr &chunk) const {
  int64_t rows = groups * kMMA.tileRows;
  Array codes = stages + chunk % kStages * (getPipelineBytes() / kStages);
  Array terms = (codes + rows * kRowPitch).as(e.f32);
  return {(terms + 2 * rows).as(e.i32), codes, terms};
}

void LinearProduct::fetch(const Chunk &chunk, const Stage &stage) {
  e.loop(getWords(chunk), 1, [&](Expr word) {
    e.copyAsync(getStaged(chunk, stage, word), getPacked(word), kPieceBytes);
  });

  constexpr int64_t kRowPieces = kChunkBytes / kPieceBytes;
  int64_t rows = groups * kMMA.tileRows;
  Expr offset = e.thread % kRowPieces * kPieceBytes;
  e.branch(offset < chunk.depths * kDepth, [&] {
    for (int64_t first = 0; first < rows; first += e.threads / kRowPieces) {
      Expr row = first + e.thread / kRowPieces;
      e.copyAsync(stage.codes + (row * kRowPitch + offset),
                  input.getCodes(getRow(row), chunk.cluster) +
                      (chunk.firstDepth * kDepth + offset),
                  kPieceBytes);
    }
  });
  // A row's sums follow its scales.
  e.scalarLoop({0, 2 * rows}, [&](Expr index) {
    e.copyAsync(stage.terms + index,
                input.getScales(getRow(index % rows)) +
                    (index / rows * shape.input.clusters + chunk.cluster),
                sizeof(float));
  });
}

Exprs LinearProduct::multiplyStage(const Chunk &chunk, const Stage &stage,
                                   ArrayRef<Expr> totals) {
  auto loadPacked = [&](Expr word) {
    return getStaged(chunk, stage, word).load(0, kLaneColumns);
  };
  auto loadRows = [&](Expr depth) {
    // The four matrices are both halves of a depth, for two groups of rows.
    Expr matrix = e.lane / kMMA.tileRows;
    Expr row = matrix / 2 * kMMA.tileRows + e.lane % kMMA.tileRows;
    Array first = stage.codes +
                  (row * kRowPitch + depth * kDepth + matrix % 2 * kPieceBytes);
    SmallVector<WordPair> pairs;
    for (int64_t group = 0; group < groups; group += 2) {
      Exprs words = e.loadMatrices(first + group * kMMA.tileRows * kRowPitch);
      pairs.append({{words[0], words[1]}, {words[2], words[3]}});
    }
    return pairs;
  };
  auto loadTerms = [&](int64_t sum) -> RowTerms {
    // The lane's rows are neighbours, and share a load.
    Expr row = tile.getSumRow(sum - sum % kLaneRows);
    auto load = [&](const Expr &index) {
      return stage.terms.load(index, kLaneRows).getElement(sum % kLaneRows);
    };
    return {load(row), load(row + groups * kMMA.tileRows)};
  };
  return multiplyChunk(chunk, totals, loadPacked, loadRows, loadTerms);
}

Exprs LinearProduct::pipeline(int64_t chunks, const Array &stages) {
  // A group is committed even if it is empty, so that waiting can count them.
  auto start = [&](const Expr &index) {
    e.branch(index < chunks,
             [&] { fetch(getChunk(index), getStage(stages, index)); });
    e.commitCopies();
  };
  e.loop({0, kStages - 1}, 1, start);
  Exprs totals = e.fold(
      {0, chunks}, 1, tile.getZeros(e.f32, groups),
      [&](Expr index, ArrayRef<Expr> carried) {
        e.awaitCopies(kStages - 2);
        // Now this chunk is all there, and nobody still reads the one before
        // it, whose stage is filled next.
        e.synchronize();
        start(index + (kStages - 1));
        return multiplyStage(getChunk(index), getStage(stages, index), carried);
      });
  // The stages may now be used for something else.
  e.synchronize();
  return totals;
}

Exprs LinearProduct::multiplyFloats(const Interval &chunks) {
  Rows columns = frame.getRows("weight", shape.columns);
  return e.fold(
      chunks, 1, tile.getZeros(e.f32, groups),
      [&](Expr index, ArrayRef<Expr> totals) {
        Chunk chunk = getChunk(index);
        Interval cluster = columns.getChannels(chunk.cluster);
        Interval channels = {
            max(cluster.begin, chunk.firstDepth * kDepth),
            min(cluster.end, (chunk.firstDepth + chunk.depths) * kDepth)};
        PanelTerms terms =
            panel.getTerms(chunk.cluster, tile.firstColumn, kLaneColumns);
        auto loadPacked = [&](Expr word) {
          return panel.getWords(word).load(tile.firstColumn, kLaneColumns);
        };
        Exprs sums = tile.multiplyFloats(
            groups, channels,
            [&](Expr channel) {
              return panel.prepare(
                  shape.weight.packing.read(channel, loadPacked), terms);
            },
            [&](Expr row, Expr channel) {
              return input.getFloats(getRow(row))[channel];
            });
        for (auto [sum, total] : llvm::zip_equal(sums, totals))
          sum = fma(sum, terms.scale, total);
        return sums;
      });
}
