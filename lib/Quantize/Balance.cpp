//===- Balance.cpp - Make a float model easier to round -------------------===//

#include "Balance.h"

#include "Statistics.h"

using namespace mlir;
using namespace mlir::rptq;

using Row = MutableArrayRef<float>;

/// Applies the orthonormal Walsh-Hadamard transform to each run of `size`
/// elements, which is a power of two.
static void rotate(Row row, size_t size) {
  for (size_t half = 1; half < size; half *= 2)
    for (size_t first = 0; first < row.size(); first += 2 * half)
      for (size_t i = first; i < first + half; ++i)
        std::tie(row[i], row[i + half]) =
            std::pair(row[i] + row[i + half], row[i] - row[i + half]);
  float norm = 1 / std::sqrt(static_cast<float>(size));
  for (float &value : row)
    value *= norm;
}

/// A figure for each channel of the key or value of `op`, for each of its
/// query.
static SmallVector<double> spread(AttentionOp op, ArrayRef<double> figures) {
  return llvm::map_to_vector(
      llvm::seq(getNumChannels(op.getType())),
      [&](int64_t channel) { return figures[getSharedChannel(op, channel)]; });
}

namespace {
/// A change of basis: each channel is scaled, and then each run is rotated.
struct Basis {
  Matrix operator()(Matrix rows) const {
    for (int64_t i = 0; i < rows.rows(); ++i) {
      for (auto [value, scale] : llvm::zip_equal(rows.row(i), scales))
        value *= static_cast<float>(scale);
      rotate(rows.row(i), runSize);
    }
    return rows;
  }

  /// The basis whose vectors have the same dot products with this one's.
  Basis getDual() const {
    return {llvm::map_to_vector(scales, [](double s) { return 1 / s; }),
            runSize};
  }

  /// This basis of the key or value of `op`, for its query or result.
  Basis repeatForGroups(AttentionOp op) const {
    return {spread(op, scales), runSize};
  }

  SmallVector<double> scales;
  size_t runSize;
};

/// Edits parameters. Each edit is applied whenever the parameter is loaded.
struct Editor {
  void edit(Value parameter, std::function<Matrix(Matrix)> change) const {
    LazyTensor &tensor = weights.at(getParameterName(parameter));
    tensor.dtype = "F32";
    tensor.loadFloats = [load = tensor.loadFloats, change = std::move(change)] {
      return change(load());
    };
  }

  void subtract(Value bias, const std::vector<double> &mean) const {
    edit(bias, [mean](Matrix values) {
      for (auto [value, part] : llvm::zip_equal(values.flat(), mean))
        value = static_cast<float>(value - part);
      return values;
    });
  }

  /// Makes up for `mean` having been taken from the input of `op`.
  void restore(LinearOp op, ArrayRef<double> mean) const {
    Matrix weight = weights.at(getParameterName(op.getWeight())).loadFloats();
    std::vector<double> change(weight.rows());
    for (int64_t i = 0; i < weight.rows(); ++i)
      for (int64_t j = 0; j < weight.columns(); ++j)
        change[i] -= weight(i, j) * mean[j];
    subtract(op.getBias(), change);
  }

  void changeResultBasis(LinearOp op, const Basis &basis) const {
    edit(op.getBias(), basis);
    edit(op.getWeight(), [basis](const Matrix &weight) {
      return basis(weight.transposed()).transposed();
    });
  }

  TensorStore &weights;
};
} // namespace

static ChannelMoments measure(const Stream &stream, Value value) {
  return {stream[value], getNumChannels(value.getType())};
}

/// norm(x) => norm(x) - mean, with the mean moved into the next biases.
static void centre(LayerNormOp op, const Stream &stream, const Editor &editor) {
  if (!llvm::all_of(op->getUsers(), llvm::IsaPred<LinearOp>))
    return;
  std::vector<double> mean = measure(stream, op).mean;
  editor.subtract(op.getBias(), mean);
  for (Operation *user : op->getUsers())
    editor.restore(cast<LinearOp>(user), mean);
}

/// The square roots of the channels' sizes. Each is kept near the average, so
/// that a channel that the samples never moved is not blown up.
static SmallVector<double> getRootSizes(ArrayRef<double> meanSquares) {
  double average =
      llvm::sum_of(meanSquares) / static_cast<double>(meanSquares.size());
  return llvm::map_to_vector(meanSquares, [&](double square) {
    return average > 0 ? std::pow(std::max(square / average, 1e-4), 0.25) : 1;
  });
}

/// The largest power of two that divides a head.
static size_t getRunSize(AttentionOp op) {
  return size_t{1} << llvm::countr_zero<size_t>(op.getHeadSize());
}

/// Gives both channels of each of RoPE's pairs their mean figure.
static void sharePairs(MutableArrayRef<double> figures, size_t pairs) {
  for (size_t head = 0; head < figures.size(); head += 2 * pairs)
    for (size_t i = head; i < head + pairs; ++i)
      figures[i] = figures[i + pairs] = (figures[i] + figures[i + pairs]) / 2;
}

static void balanceScores(AttentionOp op, const Stream &stream,
                          const Editor &editor) {
  ChannelMoments q = measure(stream, op.getQuery());
  ChannelMoments k = measure(stream, op.getKey());
  for (auto [square, mean] : llvm::zip_equal(q.variance, q.mean))
    square += mean * mean;
  std::vector<double> querySquares =
      poolGroups<double>(op, q.variance, std::plus());

  // Only what treats both channels of a pair alike can be moved in front of
  // RoPE.
  auto rope = op.getKey().getDefiningOp<RopeOp>();
  if (rope) {
    sharePairs(querySquares, rope.getFrequencies().size());
    sharePairs(k.variance, rope.getFrequencies().size());
  }
  auto getLinear = [&](Value value) {
    return (rope ? value.getDefiningOp<RopeOp>().getInput() : value)
        .getDefiningOp<LinearOp>();
  };
  Basis basis = {getRootSizes(k.variance), rope ? 1 : getRunSize(op)};
  for (auto [scale, size] :
       llvm::zip_equal(basis.scales, getRootSizes(querySquares)))
    scale /= size;

  // K's mean adds the same to every score, which softmax ignores.
  editor.subtract(rope ? rope.getBias() : getLinear(op.getKey()).getBias(),
                  k.mean);
  if (rope)
    editor.edit(rope.getBias(), basis.getDual());
  editor.changeResultBasis(getLinear(op.getKey()), basis.getDual());
  editor.changeResultBasis(getLinear(op.getQuery()), basis.repeatForGroups(op));
}

static void balanceValues(AttentionOp op, const Stream &stream,
                          const Editor &editor) {
  auto value = op.getValue().getDefiningOp<LinearOp>();
  auto output = cast<LinearOp>(*op->user_begin());
  ChannelMoments v = measure(stream, value);
  // Probabilities sum to one, so V's mean passes through attention unchanged.
  editor.subtract(value.getBias(), v.mean);
  editor.restore(output, spread(op, v.mean));
  Basis basis = {getRootSizes(v.variance), getRunSize(op)};
  editor.changeResultBasis(value, basis.getDual());
  editor.edit(output.getWeight(), basis.repeatForGroups(op));
}

Error Balancer::visit(Operation *op) {
  if (isWeight(op) || isHead(op) || isa<func::ReturnOp>(op))
    return Error::success();
  Editor editor = {weights};
  if (auto attention = dyn_cast<AttentionOp>(op)) {
    balanceScores(attention, stream, editor);
    balanceValues(attention, stream, editor);
  }
  if (Error error = stream.evaluate(op))
    return error;
  if (auto norm = dyn_cast<LayerNormOp>(op))
    centre(norm, stream, editor);
  return Error::success();
}
