//===- Balance.cpp - Make a float model easier to round -------------------===//

#include "Balance.h"

#include "Basis.h"
#include "Findings.h"
#include "Sites.h"
#include "Statistics.h"

using namespace mlir;
using namespace mlir::rptq;

namespace {
struct Editor {
  Matrix load(Value parameter) const {
    return weights.at(getParameterName(parameter)).loadFloats();
  }

  void edit(const std::string &name,
            std::function<Matrix(Matrix)> change) const {
    LazyTensor &tensor = weights.at(name);
    tensor.dtype = "F32";
    tensor.loadFloats = [load = tensor.loadFloats, change = std::move(change)] {
      return change(load());
    };
  }

  void edit(Value parameter, std::function<Matrix(Matrix)> change) const {
    edit(getParameterName(parameter), std::move(change));
  }

  /// Combines each element with the figure of its column.
  void combine(Value parameter, const Figures &figures, auto function) const {
    edit(parameter, [=](Matrix values) {
      for (int64_t i = 0; i < values.rows(); ++i)
        std::ranges::transform(values.row(i), figures, values.row(i).begin(),
                               function);
      return values;
    });
  }

  /// Makes up for `mean` having been taken from the input of `op`.
  void restore(LinearOp op, ArrayRef<double> mean) const {
    Matrix weight = load(op.getWeight());
    Figures change(weight.rows());
    for (int64_t i = 0; i < weight.rows(); ++i)
      for (int64_t j = 0; j < weight.columns(); ++j)
        change[i] += weight[i, j] * mean[j];
    combine(op.getBias(), change, std::plus());
  }

  void changeResultBasis(LinearOp op, const Basis &basis) const {
    edit(op.getBias(), basis);
    edit(op.getWeight(), [basis](const Matrix &weight) {
      return basis(weight.transposed()).transposed();
    });
    edit(getFindingName(op, Finding::Fisher),
         std::bind_front(&Basis::convertFisher, basis));
  }

  /// Divides each channel of the result of `op` by its scale.
  void divideResult(LinearOp op, const Figures &scales) const {
    combine(op.getBias(), scales, std::divides());
    edit(op.getWeight(), [scales](Matrix weight) {
      for (int64_t i = 0; i < weight.rows(); ++i)
        for (float &value : weight.row(i))
          value /= static_cast<float>(scales[i]);
      return weight;
    });
    edit(getFindingName(op, Finding::Fisher), [scales](DiagonalBlocks fisher) {
      for (int64_t i = 0; i < fisher.rows(); ++i) {
        // The last block may have fewer columns than the others.
        ArrayRef<double> own =
            ArrayRef(scales).drop_front(i - i % fisher.columns());
        for (auto [value, scale] : llvm::zip(fisher.row(i), own))
          value = static_cast<float>(value * scales[i] * scale);
      }
      return fisher;
    });
  }

  /// Divides the result of `op`, and multiplies the columns that read it.
  void moveScales(LayerNormOp op, const Figures &scales) const {
    combine(op.getWeight(), scales, std::divides());
    combine(op.getBias(), scales, std::divides());
    for (Operation *user : op->getUsers())
      combine(cast<LinearOp>(user).getWeight(), scales, std::multiplies());
  }

  TensorStore &weights;
};
} // namespace

/// Of the median channel's figure. A smaller one is taken for chance.
static constexpr double kLeastShare = 1e-4;

/// Divides by the median of those that are not zero, which unlike the mean no
/// outlier moves.
static void normalize(MutableArrayRef<double> figures) {
  auto live = llvm::filter_to_vector(figures, [](double x) { return x > 0; });
  llvm::sort(live);
  for (double &figure : figures)
    figure = live.empty() ? 1 : figure / live[live.size() / 2];
}

/// `(above / below) ^ exponent`, where each figure is relative to its run.
static Figures getRatios(Figures above, Figures below, double exponent,
                         size_t run) {
  for (size_t first = 0; first < above.size(); first += run) {
    normalize(MutableArrayRef(above).slice(first, run));
    normalize(MutableArrayRef(below).slice(first, run));
  }
  // A channel that the samples never moved must not be blown up. One that is
  // tiny only because its other side is huge is as good as any, though.
  auto raise = [](double figure, double other) {
    return std::max(figure, kLeastShare / std::max(other, 1.0));
  };
  for (auto [top, bottom] : llvm::zip_equal(above, below))
    top = std::pow(raise(top, bottom) / raise(bottom, top), exponent);
  return above;
}

/// What to divide each channel of the result of `op` by, and to multiply the
/// columns that read it by, as in AWQ (Lin et al. 2023). A column's error is
/// felt in proportion to its channel's variance, and its size widens the steps
/// of all columns.
static Figures findColumnScales(Operation *op, const Scheme &scheme,
                                const Editor &editor) {
  Figures variance(getNumChannels(op->getResultTypes().front()));
  Figures sizes(variance.size());
  // Each layer has an equal say. A column that is small in V may be the largest
  // of Q and K, and scaling it up would widen their steps.
  auto readers = static_cast<double>(llvm::range_size(op->getUsers()));
  auto add = [&](Figures &mean, Figures part) {
    normalize(part);
    for (auto [sum, figure] : llvm::zip_equal(mean, part))
      sum += figure / readers;
  };
  for (Operation *user : op->getUsers()) {
    add(variance,
        Moments(user, Finding::InputMoments, editor.weights).variance);
    add(sizes, getColumnSizes(cast<LinearOp>(user), editor.weights));
  }
  Figures scales = getRatios(variance, sizes, 0.25, sizes.size());

  // Where the error is mostly the weights', a step follows the largest columns
  // and not their mean. With the 4-norm standing in for the largest, the
  // channels that matter most are best scaled a little less.
  auto reader = cast<LinearOp>(*op->user_begin());
  if (scheme.getBits(Role::Weights, reader) < 8 &&
      getInputBits(reader, scheme) >= 8)
    for (auto [scale, spread, size] : llvm::zip_equal(scales, variance, sizes))
      scale /= std::pow(std::max(spread * size, kLeastShare), 1.0 / 12);
  return scales;
}

/// A norm's result can be changed if only linear layers read it. It can be
/// scaled unless one is a head whose table the lookup shares.
static bool canShift(LayerNormOp op) {
  return llvm::all_of(op->getUsers(), llvm::IsaPred<LinearOp>);
}

static bool canScale(LayerNormOp op) {
  return canShift(op) && llvm::all_of(op->getUsers(), [](Operation *user) {
           return cast<LinearOp>(user).getWeight().hasOneUse();
         });
}

static void balanceNorm(LayerNormOp op, const Scheme &scheme,
                        const Editor &editor) {
  if (!canShift(op))
    return;
  Figures mean = Moments(op, Finding::Moments, editor.weights).mean;
  editor.combine(op.getBias(), mean, std::minus());
  for (Operation *user : op->getUsers())
    editor.restore(cast<LinearOp>(user), mean);
  if (canScale(op))
    editor.moveScales(op, findColumnScales(op, scheme, editor));
}

/// A scale passes through a gate or a ReLU, but through no other activation.
static void balanceHidden(Operation *op, Value linearPart, const Scheme &scheme,
                          const Editor &editor) {
  auto producer = linearPart.getDefiningOp<LinearOp>();
  auto reader = dyn_cast<LinearOp>(*op->user_begin());
  if (!producer || !reader)
    return;
  Figures scales = findColumnScales(op, scheme, editor);
  editor.combine(reader.getWeight(), scales, std::multiplies());
  editor.divideResult(producer, scales);
}

/// Only what treats both channels of a pair alike can be moved in front of
/// RoPE.
static Basis findPairScales(const HeadMoments &key) {
  size_t size = key.spread.columns();
  auto sharePairs = [&](Figures figures) {
    for (size_t head = 0; head < figures.size(); head += size)
      for (size_t i = head; i < head + size / 2; ++i)
        figures[i] = figures[i + size / 2] += figures[i];
    return figures;
  };
  return Basis::getScaling(getRatios(sharePairs(getDiagonal(key.fisher)),
                                     sharePairs(getDiagonal(key.spread)), 0.25,
                                     size),
                           key.spread.columns());
}

static Basis findKeyBasis(AttentionOp op, const HeadMoments &key) {
  return op.getKey().getDefiningOp<RopeOp>()
             ? findPairScales(key)
             : Basis::findBest(key.spread, key.fisher);
}

static void balanceScores(AttentionOp op, const Editor &editor) {
  auto rope = op.getKey().getDefiningOp<RopeOp>();
  auto getLinear = [&](Value value) {
    return (rope ? value.getDefiningOp<RopeOp>().getInput() : value)
        .getDefiningOp<LinearOp>();
  };
  HeadMoments key(op.getKey(), editor.weights);
  Basis basis = findKeyBasis(op, key);

  // K's mean adds the same to every score, which softmax ignores.
  editor.combine(rope ? rope.getBias() : getLinear(op.getKey()).getBias(),
                 key.mean, std::minus());
  if (rope)
    editor.edit(rope.getBias(), basis);
  editor.changeResultBasis(getLinear(op.getKey()), basis);
  editor.changeResultBasis(getLinear(op.getQuery()),
                           basis.getDual().repeat(op.getGroupSize()));
}

static void balanceValues(AttentionOp op, const Editor &editor) {
  auto producer = op.getValue().getDefiningOp<LinearOp>();
  auto output = cast<LinearOp>(*op->user_begin());
  HeadMoments value(producer, editor.weights);

  // Probabilities sum to one, so V's mean passes through attention unchanged.
  editor.combine(producer.getBias(), value.mean, std::minus());
  editor.restore(output, llvm::map_to_vector(
                             llvm::seq(getNumChannels(op.getType())),
                             [&](int64_t channel) {
                               return value.mean[getSharedChannel(op, channel)];
                             }));

  Basis basis = Basis::findBest(value.spread, value.fisher);
  editor.changeResultBasis(producer, basis);
  editor.edit(output.getWeight(), basis.getDual().repeat(op.getGroupSize()));
}

void rptq::balance(Operation *op, const Scheme &scheme, TensorStore &weights) {
  Editor editor = {weights};
  auto activation = dyn_cast<ActivationOp>(op);
  if (auto norm = dyn_cast<LayerNormOp>(op)) {
    balanceNorm(norm, scheme, editor);
  } else if (auto attention = dyn_cast<AttentionOp>(op)) {
    balanceScores(attention, editor);
    balanceValues(attention, editor);
  } else if (auto gate = dyn_cast<MultiplyOp>(op)) {
    balanceHidden(op, gate.getRhs(), scheme, editor);
  } else if (activation && activation.getKind() == Activation::Relu) {
    balanceHidden(op, activation.getInput(), scheme, editor);
  }
}

double rptq::estimateWeightHarm(LinearOp op, const TensorStore &weights) {
  // What is left with the column scales that suit `op` best, by the 4-norm.
  Figures variance = Moments(op, Finding::InputMoments, weights).variance;
  double sum = 0;
  for (auto [spread, size] :
       llvm::zip_equal(variance, getColumnSizes(op, weights)))
    sum += std::pow(spread * size, 2.0 / 3);
  return std::pow(sum, 1.5) / std::sqrt(variance.size());
}

double rptq::estimateKeyHarm(AttentionOp op, const TensorStore &weights) {
  HeadMoments key(op.getKey(), weights);
  Basis basis = findKeyBasis(op, key);
  Figures sizes = getDiagonal(basis.getDual().convertFisher(key.spread));
  Figures felt = getDiagonal(basis.convertFisher(key.fisher));
  double harm = 0;
  for (size_t first = 0; first < felt.size(); first += op.getHeadSize())
    harm += llvm::sum_of(ArrayRef(sizes).slice(first, op.getHeadSize())) *
            llvm::sum_of(ArrayRef(felt).slice(first, op.getHeadSize()));
  return harm;
}

static void widenToColumns(const Matrix &rows, Figures &ranges) {
  ranges.resize(rows.columns());
  for (int64_t i = 0; i < rows.rows(); ++i)
    for (int64_t j = 0; j < rows.columns(); ++j)
      ranges[j] = std::max<double>(ranges[j], std::abs(rows[i, j]));
}

void rptq::smooth(LayerNormOp op, ArrayRef<Matrix> samples,
                  TensorStore &weights) {
  // As published, it leaves the head alone.
  if (!canShift(op) || llvm::any_of(op->getUsers(), isHead))
    return;
  Editor editor = {weights};
  Figures channels;
  Figures columns;
  for (const Matrix &sample : samples)
    widenToColumns(sample, channels);
  for (Operation *user : op->getUsers())
    widenToColumns(editor.load(cast<LinearOp>(user).getWeight()), columns);
  editor.moveScales(op, getRatios(channels, columns, 0.5, channels.size()));
}
