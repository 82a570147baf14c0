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

static void balanceHeads(AttentionOp op, const Stream &stream,
                         const Editor &editor) {
  auto query = op.getQuery().getDefiningOp<LinearOp>();
  auto key = op.getKey().getDefiningOp<LinearOp>();
  auto value = op.getValue().getDefiningOp<LinearOp>();
  auto output = cast<LinearOp>(*op->user_begin());
  ChannelMoments q = measure(stream, query);
  ChannelMoments k = measure(stream, key);
  ChannelMoments v = measure(stream, value);
  size_t runSize = size_t{1} << llvm::countr_zero<size_t>(op.getHeadSize());

  // K's mean adds the same to every score, which softmax ignores.
  editor.subtract(key.getBias(), k.mean);
  for (auto [square, mean] : llvm::zip_equal(q.variance, q.mean))
    square += mean * mean;
  Basis queryBasis = {getRootSizes(k.variance), runSize};
  for (auto [scale, size] :
       llvm::zip_equal(queryBasis.scales, getRootSizes(q.variance)))
    scale /= size;
  editor.changeResultBasis(query, queryBasis);
  editor.changeResultBasis(key, queryBasis.getDual());

  // Probabilities sum to one, so V's mean passes through attention unchanged.
  editor.subtract(value.getBias(), v.mean);
  editor.restore(output, v.mean);
  Basis outputBasis = {getRootSizes(v.variance), runSize};
  editor.changeResultBasis(value, outputBasis.getDual());
  editor.edit(output.getWeight(), outputBasis);
}

Error rptq::balance(Model &model, const ModelSignature &signature,
                    ArrayRef<Tokens> samples, Progress &progress) {
  const TensorStore original = model.weights;
  Stream stream(signature.input, samples, original);
  Editor editor = {model.weights};
  for (Operation &op : signature.getOps()) {
    if (isWeight(&op) || isHead(&op))
      continue;
    if (Error error = stream.evaluate(&op))
      return error;
    if (auto norm = dyn_cast<LayerNormOp>(op))
      centre(norm, stream, editor);
    else if (auto attention = dyn_cast<AttentionOp>(op))
      balanceHeads(attention, stream, editor);
    stream.releaseOperands(&op);
    if (Error error = progress.advance(getWork(&op) *
                                       static_cast<double>(samples.size())))
      return error;
  }
  return Error::success();
}
