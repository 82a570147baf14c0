//===- Evaluate.cpp - The meaning of each op ------------------------------===//

#include "Attention.h"
#include "rptq/Interpreter/MatrixProduct.h"
#include "rptq/Support/WideVectors.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/Parallel.h"

#include <complex>
#include <numbers>
#include <numeric>

using namespace mlir;
using namespace mlir::rptq;

using Row = MutableArrayRef<float>;

static void forEachRow(Matrix &matrix, function_ref<void(Row, int64_t)> fn) {
  // Fewer rows are not worth handing to a thread.
  constexpr int64_t kBand = 64;
  int64_t bands = llvm::divideCeilSigned(matrix.rows(), kBand);
  llvm::parallelFor(0, bands, [&](int64_t band) {
    int64_t end = std::min((band + 1) * kBand, matrix.rows());
    for (int64_t i = band * kBand; i < end; ++i)
      fn(matrix.row(i), i);
  });
}

static void addTo(Row row, ArrayRef<float> addend) {
  for (size_t j = 0; j < row.size(); ++j)
    row[j] += addend[j];
}

static void multiplyBy(Row row, ArrayRef<float> factors) {
  for (size_t j = 0; j < row.size(); ++j)
    row[j] *= factors[j];
}

static void rotate(Row row, ArrayRef<float> frequencies, double position) {
  size_t half = frequencies.size();
  for (size_t i = 0; i < half; ++i) {
    auto turn = std::complex<float>(std::polar(1.0, position * frequencies[i]));
    for (size_t j = i; j < row.size(); j += 2 * half) {
      std::complex<float> pair = turn * std::complex(row[j], row[j + half]);
      row[j] = pair.real();
      row[j + half] = pair.imag();
    }
  }
}

RPTQ_WIDEST_VECTORS static void activateVectors(Activation kind, Row row) {
  switch (kind) {
  case Activation::Relu:
    for (float &x : row)
      x = x < 0 ? 0 : x;
    return;
  case Activation::Gelu:
    for (float &x : row)
      x = x / 2 * (1 + std::erf(x / std::numbers::sqrt2_v<float>));
    return;
  case Activation::Silu:
    for (float &x : row)
      x /= 1 + std::exp(std::clamp(-x, -60.0F, 60.0F));
    return;
  case Activation::GeluTanh:
    // (1 + tanh(u)) / 2 = 1 / (1 + exp(-2u)), and exp() is vectorized.
    for (float &x : row) {
      float u = std::sqrt(2 / std::numbers::pi_v<float>) *
                (x + 0.044715F * x * x * x);
      x /= 1 + std::exp(std::clamp(-2 * u, -60.0F, 60.0F));
    }
    return;
  }
}

/// The scalar exp() for a loop's last elements rounds otherwise than the vector
/// one. Padding keeps a channel's result the same in any order.
static void activate(Activation kind, Row row) {
  constexpr size_t kWidestLoop = 64;
  size_t whole = llvm::alignDown(row.size(), kWidestLoop);
  activateVectors(kind, row.take_front(whole));
  if (whole == row.size())
    return;
  std::array<float, kWidestLoop> rest = {};
  llvm::copy(row.drop_front(whole), rest.begin());
  activateVectors(kind, Row(rest));
  std::copy_n(rest.begin(), row.size() - whole, row.begin() + whole);
}

static void normalize(Row row, ArrayRef<float> weight, ArrayRef<float> bias,
                      double epsilon, bool isRMS) {
  auto size = static_cast<double>(row.size());
  double mean = isRMS ? 0 : std::reduce(row.begin(), row.end(), 0.0) / size;
  double squares = 0;
  for (float x : row)
    squares += (x - mean) * (x - mean);
  double scale = 1 / std::sqrt(squares / size + epsilon);
  for (size_t j = 0; j < row.size(); ++j)
    row[j] = static_cast<float>((row[j] - mean) * scale) * weight[j] + bias[j];
}

void rptq::applyHadamard(Row row, size_t size) {
  for (size_t half = 1; half < size; half *= 2)
    for (size_t first = 0; first < row.size(); first += 2 * half)
      for (size_t i = first; i < first + half; ++i)
        std::tie(row[i], row[i + half]) =
            std::pair(row[i] + row[i + half], row[i] - row[i + half]);
  float norm = 1 / std::sqrt(static_cast<float>(size));
  for (float &value : row)
    value *= norm;
}

/// Returns the scale.
static float roundToFittedCodes(QuantizedType type, Row cluster, float range) {
  auto maxCode = static_cast<float>(type.getMaxCode());
  float steps = QuantizedType::getFittedSteps(type.getBits());
  float squares = 0;
  float products = 0;
#pragma omp simd reduction(+ : squares, products)
  for (float &x : cluster) {
    float t = x * (steps / range);
    x = std::min(std::max(2 * std::floor(t) + 1, -maxCode), maxCode);
    squares += t * t;
    products += t * x;
  }
  return range / steps *
         ((squares + QuantizedType::kMinRange) /
          (products + QuantizedType::kMinRange));
}

/// Replaces each element by what its code stands for.
static void roundRow(QuantizedType type, Row row) {
  auto maxCode = static_cast<float>(type.getMaxCode());
  for (auto [index, size] : llvm::enumerate(type.getClusterSizes())) {
    Row cluster = row.take_front(size);
    row = row.drop_front(size);
    if (type.isStatic()) {
      float scale = type.getScales()[index];
      auto zero = static_cast<float>(type.getZeroPoints()[index]);
      for (float &x : cluster)
        x = scale *
            std::clamp(std::nearbyint(x * (1 / scale)), -zero, maxCode - zero);
      continue;
    }
    float range = std::max(getMagnitude(cluster), QuantizedType::kMinRange);
    if (type.getScaling() == Scaling::Fitted) {
      float scale = roundToFittedCodes(type, cluster, range);
      for (float &x : cluster)
        x *= scale;
      continue;
    }
    for (float &x : cluster)
      x = std::nearbyint(x * (maxCode / range)) * (range / maxCode);
  }
}

static Matrix reorderColumns(Matrix values, RankedTensorType from,
                             RankedTensorType to) {
  if (getOrder(from) == getOrder(to))
    return values;
  return values.gatherColumns(
      getSourcePositions(getOrder(from), getOrder(to), values.columns()));
}

/// Moves the channels of `values` from the orders of `from` to those of `to`.
static Matrix reorder(Matrix values, RankedTensorType from,
                      RankedTensorType to) {
  values = reorderColumns(std::move(values), from, to);
  if (from.getRank() == 2 && getOrder(from, 0) != getOrder(to, 0))
    values = values.gatherRows(
        getSourcePositions(getOrder(from, 0), getOrder(to, 0), values.rows()));
  return values;
}

namespace {
/// Gives each op's result before any quantization that its type asks for.
struct Evaluator {
  Matrix operator()(ReorderOp op) const {
    return reorder(lookUp(op.getInput()), op.getInput().getType(),
                   op.getType());
  }

  Matrix operator()(QuantizeOp op) const { return lookUp(op.getInput()); }
  Matrix operator()(DequantizeOp op) const { return lookUp(op.getInput()); }

  Matrix operator()(HadamardOp op) const {
    Matrix result = lookUp(op.getInput());
    forEachRow(result,
               [&](Row row, int64_t) { applyHadamard(row, op.getSize()); });
    return result;
  }

  Matrix operator()(PositionsOp) const {
    return toIndexColumn(llvm::to_vector(
        llvm::seq<int32_t>(history.length, history.length + rows)));
  }

  Matrix operator()(EmbeddingOp op) const {
    SmallVector<int32_t> indices(lookUp(op.getIndices()).flat());
    return reorderColumns(lookUp(op.getTable()).gatherRows(indices),
                          op.getTable().getType(), op.getType());
  }

  Matrix operator()(LayerNormOp op) const {
    Matrix result = lookUp(op.getInput());
    forEachRow(result, [&](Row row, int64_t) {
      normalize(row, lookUp(op.getWeight()).flat(), lookUp(op.getBias()).flat(),
                op.getEpsilon().convertToDouble(), op.getRms());
    });
    return reorder(std::move(result), op.getInput().getType(), op.getType());
  }

  Matrix operator()(LinearOp op) const {
    Matrix result =
        multiply(view(lookUp(op.getInput())),
                 transpose(view(lookUp(op.getWeight()))), precision);
    forEachRow(result, [&](Row row, int64_t i) {
      if (op.getBias())
        addTo(row, lookUp(op.getBias()).flat());
      if (std::optional<Activation> kind = op.getActivation())
        activate(*kind, row);
      if (op.getMultiplier())
        multiplyBy(row, lookUp(op.getMultiplier()).row(i));
      if (op.getResidual())
        addTo(row, lookUp(op.getResidual()).row(i));
    });
    return result;
  }

  Matrix operator()(RopeOp op) const {
    Matrix result = lookUp(op.getInput());
    forEachRow(result, [&](Row row, int64_t i) {
      rotate(row, op.getFrequencies(), lookUp(op.getPositions())[i, 0]);
      if (op.getBias())
        addTo(row, lookUp(op.getBias()).flat());
    });
    return reorder(std::move(result), op.getInput().getType(), op.getType());
  }

  Matrix operator()(MultiplyOp op) const {
    Matrix result = lookUp(op.getLhs());
    multiplyBy(result.flat(), lookUp(op.getRhs()).flat());
    return result;
  }

  Matrix operator()(AttentionOp op) const {
    SequenceHistory::KeysAndValues &seen = history.byAttention[op];
    // Anything past the length was cut from the sequence.
    seen.keys.truncate(history.length);
    seen.values.truncate(history.length);
    auto append = [&](Matrix &cache, Value operand) {
      const Matrix &added = lookUp(operand);
      cache.appendRows(added);
      if (op.getBf16() && isFloatRows(operand.getType()))
        for (float &x : cache.flat().take_back(added.flat().size()))
          x = roundToBFloat16(x);
    };
    append(seen.keys, op.getKey());
    append(seen.values, op.getValue());
    return attend(op, lookUp(op.getQuery()), seen);
  }

  Matrix operator()(ActivationOp op) const {
    Matrix result = lookUp(op.getInput());
    forEachRow(result, [&](Row row, int64_t) { activate(op.getKind(), row); });
    return result;
  }

  Matrix operator()(AddOp op) const {
    Matrix result = lookUp(op.getLhs());
    addTo(result.flat(), lookUp(op.getRhs()).flat());
    return result;
  }

  function_ref<const Matrix &(Value)> lookUp;
  int64_t rows;
  SequenceHistory &history;
  Precision precision;
};
} // namespace

Matrix rptq::evaluate(Operation *op, function_ref<const Matrix &(Value)> lookUp,
                      int64_t rows, SequenceHistory &history,
                      Precision precision) {
  Matrix result =
      TypeSwitch<Operation *, Matrix>(op)
          .Case<ReorderOp, QuantizeOp, DequantizeOp, PositionsOp, EmbeddingOp,
                LayerNormOp, LinearOp, AttentionOp, ActivationOp, AddOp,
                MultiplyOp, RopeOp, HadamardOp>(
              Evaluator{lookUp, rows, history, precision})
          .DefaultUnreachable("not an op that computes");
  if (QuantizedType type = getQuantization(op->getResult(0).getType()))
    forEachRow(result, [&](Row row, int64_t) { roundRow(type, row); });
  return result;
}
