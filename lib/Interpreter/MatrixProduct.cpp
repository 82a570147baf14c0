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
  explicit BFloat16Rows(ConstMatrixView source);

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

static bool isTransposed(auto m) { return m.stride(1) != 1; }

/// BLAS's leading dimension. It must span a row even if there is only one.
static int64_t getPitch(auto m) {
  return isTransposed(m) ? m.stride(1) : std::max(m.stride(0), m.extent(1));
}

template <typename T>
static dnnl::memory wrap(ViewOf<T> m, dnnl::memory::data_type type) {
  using Sizes = dnnl::memory::dims;
  return {{{m.extent(0), m.extent(1)},
           type,
           isTransposed(m) ? Sizes{1, getPitch(m)} : Sizes{getPitch(m), 1}},
          getEngine(),
          const_cast<std::remove_const_t<T> *>(m.data_handle())};
}

BFloat16Rows::BFloat16Rows(ConstMatrixView source)
    : elements(source.extent(0), source.extent(1)) {
  constexpr int64_t kBand = 64;
  int64_t bands = llvm::divideCeilSigned(source.extent(0), kBand);
  llvm::parallelFor(0, bands, [&](int64_t band) {
    omp_set_num_threads(1);
    int64_t count = std::min(kBand, source.extent(0) - band * kBand);
    dnnl::memory from =
        wrap(getBlock(source, band * kBand, 0, count, source.extent(1)),
             dnnl::memory::data_type::f32);
    dnnl::memory to = getRows(band * kBand, count, /*transposed=*/false);
    dnnl::reorder(from, to).execute(dnnl::stream(getEngine()), from, to);
  });
}

dnnl::memory BFloat16Rows::getRows(int64_t first, int64_t count,
                                   bool transposed) const {
  auto rows = getBlock(view(elements), first, 0, count, elements.columns());
  return wrap(transposed ? transpose(rows) : rows,
              dnnl::memory::data_type::bf16);
}

/// Passes `use` each tile of `c` and its corner, on several threads.
static void forEachTile(MatrixView c, bool upperOnly,
                        function_ref<void(MatrixView, int64_t, int64_t)> use) {
  SmallVector<std::pair<int64_t, int64_t>> corners;
  for (int64_t i = 0; i < c.extent(0); i += kTile)
    for (int64_t j = upperOnly ? i : 0; j < c.extent(1); j += kTile)
      corners.emplace_back(i, j);

  auto useTile = [&](std::pair<int64_t, int64_t> corner) {
    auto [i, j] = corner;
    omp_set_num_threads(1);
    use(getBlock(c, i, j, std::min(kTile, c.extent(0) - i),
                 std::min(kTile, c.extent(1) - j)),
        i, j);
  };
  if (corners.size() == 1)
    useTile(corners.front());
  else
    llvm::parallelForEach(corners, useTile);
}

/// Rows that lie a multiple of 512 bytes apart compete for a few sets of the
/// cache. Returns `block`, or a copy of it in `storage` whose rows do not.
static ConstMatrixView avoidCacheConflicts(ConstMatrixView block,
                                           Matrix &storage) {
  constexpr int64_t kConflictingStride = 512 / sizeof(float);
  constexpr int64_t kCacheLine = 64 / sizeof(float);
  if (getPitch(block) % kConflictingStride != 0)
    return block;
  ConstMatrixView stored = isTransposed(block) ? transpose(block) : block;
  storage =
      Matrix(stored.extent(0),
             llvm::alignTo(stored.extent(1), 2 * kCacheLine) + kCacheLine);
  llvm::parallelFor(0, stored.extent(0), [&](int64_t i) {
    std::copy_n(&stored[i, 0], stored.extent(1), storage.row(i).begin());
  });
  ConstMatrixView copy =
      getBlock(view(storage), 0, 0, stored.extent(0), stored.extent(1));
  return isTransposed(block) ? transpose(copy) : copy;
}

static void multiplyInFloat32(ConstMatrixView a, ConstMatrixView b,
                              MatrixView c, float alpha, float beta,
                              bool upperOnly) {
  // oneDNN then reads both operands down their columns, where conflicts halve
  // its speed.
  std::array<Matrix, 2> copies;
  if (isTransposed(a) && !isTransposed(b)) {
    a = avoidCacheConflicts(a, copies[0]);
    b = avoidCacheConflicts(b, copies[1]);
  }
  forEachTile(c, upperOnly, [&](MatrixView tile, int64_t i, int64_t j) {
    if (dnnl::sgemm(isTransposed(a) ? 'T' : 'N', isTransposed(b) ? 'T' : 'N',
                    tile.extent(0), tile.extent(1), a.extent(1), alpha,
                    &a[i, 0], getPitch(a), &b[0, j], getPitch(b), beta,
                    tile.data_handle(),
                    getPitch(tile)) != dnnl::status::success)
      llvm::report_bad_alloc_error("oneDNN could not multiply two matrices");
  });
}

/// `to = alpha * from + beta * to`.
RPTQ_WIDEST_VECTORS static void blend(ConstMatrixView from, MatrixView to,
                                      float alpha, float beta) {
  for (int64_t i = 0; i < to.extent(0); ++i) {
    const float *source = &from[i, 0];
    float *target = &to[i, 0];
    for (int64_t j = 0; j < to.extent(1); ++j)
      target[j] = alpha * source[j] + (beta == 0 ? 0 : beta * target[j]);
  }
}

/// The right operand is `transpose(b)`.
static void multiplyInBFloat16(const BFloat16Rows &a, const BFloat16Rows &b,
                               MatrixView c, float alpha, float beta,
                               bool upperOnly) {
  forEachTile(c, upperOnly, [&](MatrixView tile, int64_t i, int64_t j) {
    thread_local std::vector<float> sums(kTile * kTile);
    MatrixView product = std::mdspan(sums.data(), tile.extents());
    dnnl::memory left = a.getRows(i, tile.extent(0), /*transposed=*/false);
    dnnl::memory right = b.getRows(j, tile.extent(1), /*transposed=*/true);
    dnnl::memory result = wrap(product, dnnl::memory::data_type::f32);
    dnnl::matmul(
        {{left.get_desc(), right.get_desc(), result.get_desc()}, getEngine()})
        .execute(dnnl::stream(getEngine()), {{DNNL_ARG_SRC, left},
                                             {DNNL_ARG_WEIGHTS, right},
                                             {DNNL_ARG_DST, result}});
    blend(product, tile, alpha, beta);
  });
}

void rptq::multiply(ConstMatrixView a, ConstMatrixView b, MatrixView c,
                    float alpha, float beta, Precision precision) {
  assert(a.extent(0) == c.extent(0) && a.extent(1) == b.extent(0) &&
         b.extent(1) == c.extent(1) && "the shapes do not fit");
  if (precision == Precision::BFloat16 && hasBFloat16Products())
    multiplyInBFloat16(BFloat16Rows(a), BFloat16Rows(transpose(b)), c, alpha,
                       beta, /*upperOnly=*/false);
  else
    multiplyInFloat32(a, b, c, alpha, beta, /*upperOnly=*/false);
}

Matrix rptq::multiply(ConstMatrixView a, ConstMatrixView b,
                      Precision precision) {
  Matrix product(a.extent(0), b.extent(1));
  multiply(a, b, view(product), 1, 0, precision);
  return product;
}

void rptq::addUpperGram(ConstMatrixView x, MatrixView sum,
                        Precision precision) {
  assert(x.extent(1) == sum.extent(0) && x.extent(1) == sum.extent(1) &&
         "the shapes do not fit");
  if (precision == Precision::BFloat16 && hasBFloat16Products()) {
    BFloat16Rows channels(transpose(x));
    multiplyInBFloat16(channels, channels, sum, 1, 1, /*upperOnly=*/true);
  } else {
    multiplyInFloat32(transpose(x), x, sum, 1, 1, /*upperOnly=*/true);
  }
}

void rptq::mirrorUpper(MatrixView square) {
  forEachTile(square, /*upperOnly=*/true,
              [&](MatrixView tile, int64_t top, int64_t left) {
                for (int64_t j = left; j < left + tile.extent(1); ++j)
                  for (int64_t i = top; i < std::min(top + tile.extent(0), j);
                       ++i)
                    square[j, i] = square[i, j];
              });
}
