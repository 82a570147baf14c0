//===- MatrixProduct.cpp - Float matrix products --------------------------===//

#include "rptq/Interpreter/MatrixProduct.h"

#include "rptq/Support/WideVectors.h"
#include "llvm/Support/MathExtras.h"
#include "llvm/Support/Parallel.h"

#include <oneapi/dnnl/dnnl.hpp>

// From the OpenMP runtime that oneDNN uses. It applies to the calling thread.
extern "C" void omp_set_num_threads(int); // NOLINT

using namespace mlir;
using namespace mlir::rptq;

/// oneDNN's own threads may split a sum, which makes its rounding depend on
/// their number. So each thread takes whole tiles of the result instead, large
/// enough to pay for oneDNN's packing of their operands.
static constexpr int64_t kTile = 384;

namespace {
/// The rows of a matrix as bfloat16, with no gaps, which is the only layout
/// that oneDNN's fastest kernels take.
class BFloat16Rows {
public:
  explicit BFloat16Rows(ConstBlock2D source);

  dnnl::memory getRows(int64_t first, int64_t count, bool transposed) const;

private:
  /// oneDNN takes no pointers to const.
  mutable MatrixOf<uint16_t> elements;
};
} // namespace

static const dnnl::engine &getEngine() {
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

static bool hasBFloat16Products() {
  auto needed = llvm::to_underlying(dnnl::cpu_isa::avx512_core_bf16);
  return (llvm::to_underlying(dnnl::get_effective_cpu_isa()) & needed) ==
         needed;
}

template <typename T>
static dnnl::memory wrap(BlockOf<T> block, dnnl::memory::data_type type) {
  using Sizes = dnnl::memory::dims;
  return {
      {{block.rows, block.columns},
       type,
       block.isTransposed ? Sizes{1, block.stride} : Sizes{block.stride, 1}},
      getEngine(),
      const_cast<std::remove_const_t<T> *>(block.data)};
}

BFloat16Rows::BFloat16Rows(ConstBlock2D source)
    : elements(source.rows, source.columns) {
  constexpr int64_t kBand = 64;
  int64_t bands = llvm::divideCeilSigned(source.rows, kBand);
  llvm::parallelFor(0, bands, [&](int64_t band) {
    omp_set_num_threads(1);
    int64_t count = std::min(kBand, source.rows - band * kBand);
    dnnl::memory from =
        wrap(source.block(band * kBand, 0, count, source.columns),
             dnnl::memory::data_type::f32);
    dnnl::memory to = getRows(band * kBand, count, /*transposed=*/false);
    dnnl::reorder(from, to).execute(dnnl::stream(getEngine()), from, to);
  });
}

dnnl::memory BFloat16Rows::getRows(int64_t first, int64_t count,
                                   bool transposed) const {
  BlockOf<uint16_t> rows = {&elements(first, 0), count, elements.columns(),
                            elements.columns()};
  return wrap(transposed ? rows.transposed() : rows,
              dnnl::memory::data_type::bf16);
}

/// Passes `use` each tile of `c` and its corner, on several threads.
static void forEachTile(Block2D c, bool upperOnly,
                        function_ref<void(Block2D, int64_t, int64_t)> use) {
  SmallVector<std::pair<int64_t, int64_t>> corners;
  for (int64_t i = 0; i < c.rows; i += kTile)
    for (int64_t j = upperOnly ? i : 0; j < c.columns; j += kTile)
      corners.emplace_back(i, j);

  auto useTile = [&](std::pair<int64_t, int64_t> corner) {
    auto [i, j] = corner;
    omp_set_num_threads(1);
    use(c.block(i, j, std::min(kTile, c.rows - i),
                std::min(kTile, c.columns - j)),
        i, j);
  };
  if (corners.size() == 1)
    useTile(corners.front());
  else
    llvm::parallelForEach(corners, useTile);
}

/// Rows that lie a multiple of 512 bytes apart compete for a few sets of the
/// cache. Returns `block`, or a copy of it in `storage` whose rows do not.
static ConstBlock2D avoidCacheConflicts(ConstBlock2D block, Matrix &storage) {
  constexpr int64_t kConflictingStride = 512 / sizeof(float);
  constexpr int64_t kCacheLine = 64 / sizeof(float);
  if (block.stride % kConflictingStride != 0)
    return block;
  ConstBlock2D stored = block.isTransposed ? block.transposed() : block;
  storage = Matrix(stored.rows,
                   llvm::alignTo(stored.columns, 2 * kCacheLine) + kCacheLine);
  llvm::parallelFor(0, stored.rows, [&](int64_t i) {
    std::copy_n(&stored(i, 0), stored.columns, storage.row(i).begin());
  });
  block.data = storage.flat().data();
  block.stride = storage.columns();
  return block;
}

static void multiplyInFloat32(ConstBlock2D a, ConstBlock2D b, Block2D c,
                              float alpha, float beta, bool upperOnly) {
  // oneDNN then reads both operands down their columns, where conflicts halve
  // its speed.
  std::array<Matrix, 2> copies;
  if (a.isTransposed && !b.isTransposed) {
    a = avoidCacheConflicts(a, copies[0]);
    b = avoidCacheConflicts(b, copies[1]);
  }
  forEachTile(c, upperOnly, [&](Block2D tile, int64_t i, int64_t j) {
    if (dnnl::sgemm(a.isTransposed ? 'T' : 'N', b.isTransposed ? 'T' : 'N',
                    tile.rows, tile.columns, a.columns, alpha, &a(i, 0),
                    a.stride, &b(0, j), b.stride, beta, tile.data,
                    tile.stride) != dnnl::status::success)
      llvm::report_bad_alloc_error("oneDNN could not multiply two matrices");
  });
}

/// `to = alpha * from + beta * to`.
static void blend(ConstBlock2D from, Block2D to, float alpha, float beta) {
  for (int64_t i = 0; i < to.rows; ++i) {
    const float *source = &from(i, 0);
    float *target = &to(i, 0);
    for (int64_t j = 0; j < to.columns; ++j)
      target[j] = alpha * source[j] + (beta == 0 ? 0 : beta * target[j]);
  }
}

/// The right operand is `transpose(b)`.
static void multiplyInBFloat16(const BFloat16Rows &a, const BFloat16Rows &b,
                               Block2D c, float alpha, float beta,
                               bool upperOnly) {
  forEachTile(c, upperOnly, [&](Block2D tile, int64_t i, int64_t j) {
    thread_local std::vector<float> sums(kTile * kTile);
    Block2D product = {sums.data(), tile.rows, tile.columns, tile.columns};
    dnnl::memory left = a.getRows(i, tile.rows, /*transposed=*/false);
    dnnl::memory right = b.getRows(j, tile.columns, /*transposed=*/true);
    dnnl::memory result = wrap(product, dnnl::memory::data_type::f32);
    dnnl::matmul(
        {{left.get_desc(), right.get_desc(), result.get_desc()}, getEngine()})
        .execute(dnnl::stream(getEngine()), {{DNNL_ARG_SRC, left},
                                             {DNNL_ARG_WEIGHTS, right},
                                             {DNNL_ARG_DST, result}});
    callWithWideVectors<blend>(product, tile, alpha, beta);
  });
}

void rptq::multiply(ConstBlock2D a, ConstBlock2D b, Block2D c, float alpha,
                    float beta, Precision precision) {
  assert(a.rows == c.rows && a.columns == b.rows && b.columns == c.columns &&
         "the shapes do not fit");
  if (precision == Precision::BFloat16 && hasBFloat16Products())
    multiplyInBFloat16(BFloat16Rows(a), BFloat16Rows(b.transposed()), c, alpha,
                       beta, /*upperOnly=*/false);
  else
    multiplyInFloat32(a, b, c, alpha, beta, /*upperOnly=*/false);
}

Matrix rptq::multiply(ConstBlock2D a, ConstBlock2D b, Precision precision) {
  Matrix product(a.rows, b.columns);
  multiply(a, b, view(product), 1, 0, precision);
  return product;
}

void rptq::addUpperGram(ConstBlock2D x, Block2D sum, Precision precision) {
  assert(x.columns == sum.rows && x.columns == sum.columns &&
         "the shapes do not fit");
  if (precision == Precision::BFloat16 && hasBFloat16Products()) {
    BFloat16Rows channels(x.transposed());
    multiplyInBFloat16(channels, channels, sum, 1, 1, /*upperOnly=*/true);
  } else {
    multiplyInFloat32(x.transposed(), x, sum, 1, 1, /*upperOnly=*/true);
  }
}

void rptq::mirrorUpper(Block2D square) {
  forEachTile(square, /*upperOnly=*/true,
              [&](Block2D tile, int64_t top, int64_t left) {
                for (int64_t j = left; j < left + tile.columns; ++j)
                  for (int64_t i = top; i < std::min(top + tile.rows, j); ++i)
                    square(j, i) = square(i, j);
              });
}
