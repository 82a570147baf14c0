//===- RowKernel.cpp - Ops that work on one row at a time -----------------===//
//
// Each gives a row of floats in the order of its input. Where the result has
// another order, that is only a matter of addresses. The row is quantized
// on its way out if its type says so.
//
//===----------------------------------------------------------------------===//

#include "rptq/Codegen/Common/Math.h"
#include "rptq/Codegen/Common/Program.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

using namespace mlir;
using namespace mlir::rptq;

namespace {
/// Gives the lanes of a row from a channel.
using RowFn = std::function<Expr(Expr channel)>;

/// What a row is computed from.
struct Source {
  Expr load(const Expr &channel) const {
    return input.getFloats(row).loadWithin(input.layout.channels, channel);
  }

  Array allocateRow() const {
    int64_t lanes = frame.e.lanes;
    return frame.allocate(frame.e.f32,
                          llvm::divideCeilSigned(input.layout.channels, lanes) *
                              lanes);
  }

  /// Sets `clusters` of `values` to `(code + negatedZeroPoint) * scale`, or
  /// `adds` that.
  RowFn dequantize(const Array &values, const Interval &clusters, bool adds,
                   function_ref<Expr(Expr cluster, Expr channel)> loadCodes,
                   function_ref<PanelTerms(Expr cluster)> getTerms) const {
    Emitter &e = frame.e;
    e.sharedLoop(clusters, 1, [&](Expr cluster) {
      PanelTerms terms = getTerms(cluster);
      e.loop(input.getRuns(cluster, e.lanes), 1, [&](Expr vector) {
        Expr channel = vector * e.lanes;
        Expr steps = loadCodes(cluster, channel) + terms.negatedZeroPoint;
        Expr real = adds ? fma(steps, terms.scale, values.load(channel))
                         : steps * terms.scale;
        values.storeIf(e.lanesIn(channel, input.getChannels(cluster)), channel,
                       real);
      });
    });
    return read(values);
  }

  /// The row that the team has just written to `values`.
  RowFn read(const Array &values) const {
    frame.e.synchronize();
    return [values](Expr channel) { return values.load(channel); };
  }

  Frame &frame;
  Rows input;
  Expr row;
};

/// Reorder, quantize and dequantize.
struct Copy {
  static constexpr StringLiteral kName = "copy";
  bool operator==(const Copy &) const = default;

  static RowFn emit(const Source &source) {
    const Rows &input = source.input;
    if (!input.layout.isQuantized())
      return [&](Expr channel) { return source.load(channel); };
    return source.dequantize(
        source.allocateRow(), input.getWhole().clusters, /*adds=*/false,
        [&](Expr cluster, Expr channel) {
          return input.getCodes(source.row, cluster)
              .load(channel)
              .to(source.frame.e.f32);
        },
        [&](Expr cluster) -> PanelTerms {
          return {input.getScales(source.row)[cluster],
                  0 - input.getStaticZeroPoint(cluster)};
        });
  }
};

struct Activate {
  static constexpr StringLiteral kName = "activation";
  bool operator==(const Activate &) const = default;

  RowFn emit(const Source &source) const {
    return [&](Expr channel) { return activate(kind, source.load(channel)); };
  }

  Activation kind;
};

template <typename OpTy>
struct Binary {
  static constexpr bool kAdds = std::is_same_v<OpTy, AddOp>;
  static constexpr StringRef kName = kAdds ? "add" : "multiply";
  bool operator==(const Binary &) const = default;

  static RowFn emit(const Source &source) {
    Source other = {source.frame,
                    source.frame.getRows("other", source.input.layout),
                    source.row};
    return [&source, other](Expr channel) {
      Expr lhs = source.load(channel);
      return kAdds ? lhs + other.load(channel) : lhs * other.load(channel);
    };
  }
};

struct Rope {
  static constexpr StringLiteral kName = "rope";
  bool operator==(const Rope &) const = default;

  /// The frequencies in turns, as a float and what that leaves, each padded to
  /// whole vectors. The angle is then right at any position.
  static std::vector<float> getRates(ArrayRef<float> frequencies,
                                     int64_t lanes) {
    size_t padded = llvm::alignTo(frequencies.size(), lanes);
    std::vector<float> rates(2 * padded);
    for (auto [i, frequency] : llvm::enumerate(frequencies)) {
      double rate = frequency / (2 * std::numbers::pi);
      rates[i] = static_cast<float>(rate);
      rates[padded + i] = static_cast<float>(rate - rates[i]);
    }
    return rates;
  }

  RowFn emit(const Source &source) const {
    Emitter &e = source.frame.e;
    Array rates = source.frame["rates"].as(e.f32);
    Array from = source.input.getFloats(source.row);
    Array values = source.allocateRow();
    Expr position = source.frame["positions"].as(e.i32)[source.row].to(e.f32);
    e.loop({0, pairs}, e.lanes, [&](Expr pair) {
      Expr rate = rates.load(pair);
      Expr fraction = fma(position, rate, 0 - roundEven(position * rate));
      auto [cos, sin] = cosAndSin(
          fma(position, rates.load(pair + llvm::alignTo(pairs, e.lanes)),
              fraction));
      e.sharedLoop(source.input.getWhole().channels, 2 * pairs, [&](Expr head) {
        Expr x = (from + head).loadWithin(pairs, pair);
        Expr y = (from + (head + pairs)).loadWithin(pairs, pair);
        (values + head).storeWithin(pairs, pair, fma(x, cos, (0 - y) * sin));
        (values + (head + pairs))
            .storeWithin(pairs, pair, fma(y, cos, x * sin));
      });
    });
    RowFn rotated = source.read(values);
    if (!hasBias)
      return rotated;
    return [&source, &e, rotated](Expr channel) {
      Expr value = rotated(channel);
      return value + source.frame["bias"].as(e.f32).load(channel);
    };
  }

  int64_t pairs;
  bool hasBias;
};

struct Hadamard {
  static constexpr StringLiteral kName = "hadamard";
  bool operator==(const Hadamard &) const = default;

  RowFn emit(const Source &source) const {
    Emitter &e = source.frame.e;
    Array values = source.allocateRow();
    e.sharedLoop(
        source.input.getWhole().channels, std::max(size, e.lanes),
        [&](Expr first) {
          Exprs run;
          for (int64_t offset = 0; offset < size; offset += e.lanes) {
            Expr x = source.load(first + offset);
            for (int64_t half = 1; half < std::min(size, e.lanes); half *= 2)
              x = e.exchangeLanes(x, half) +
                  select(0 < (e.getLaneNumbers() & half), 0 - x, x);
            run.push_back(x);
          }
          for (size_t half = 1; half < run.size(); half *= 2)
            for (size_t i = 0; i < run.size(); ++i)
              if ((i & half) == 0)
                std::tie(run[i], run[i + half]) =
                    std::pair(run[i] + run[i + half], run[i] - run[i + half]);
          for (auto [index, x] : llvm::enumerate(run))
            values.store(first + index * e.lanes,
                         x * (1 / std::sqrt(static_cast<float>(size))));
        });
    return source.read(values);
  }

  int64_t size;
};

struct Norm {
  static constexpr StringLiteral kName = "norm";
  bool operator==(const Norm &) const = default;

  RowFn emit(const Source &source) const {
    Emitter &e = source.frame.e;
    int64_t channels = source.input.layout.channels;
    auto average = [&](function_ref<Expr(Expr)> term) {
      return e.sharedSum({0, channels}, e.lanes, term) / channels;
    };
    Expr mean =
        isRMS ? 0 : average([&](Expr channel) { return source.load(channel); });
    Expr variance = average([&](Expr channel) {
      Expr centred = source.load(channel) - mean;
      if (channels % e.lanes != 0)
        centred = select(e.lanesBefore(channel, channels), centred, 0);
      return centred * centred;
    });
    Expr scale = 1 / sqrt(variance + epsilon);
    return [&source, &e, mean, scale](Expr channel) {
      return fma((source.load(channel) - mean) * scale,
                 source.frame["weight"].as(e.f32).load(channel),
                 source.frame["bias"].as(e.f32).load(channel));
    };
  }

  float epsilon;
  bool isRMS;
};

/// The input is the table.
struct LookUp {
  static constexpr StringLiteral kName = "embedding";
  bool operator==(const LookUp &) const = default;

  static RowFn readPlane(const Source &source, const PanelLayout &table,
                         const Array &matrix, const Expr &index,
                         const Array &values) {
    Emitter &e = source.frame.e;
    Panel panel(e, table, matrix, index / table.width);
    Expr lane = index % table.width;
    Array codes = table.isRemainder ? source.allocateRow() : values;
    int64_t depth = table.packing.depth;
    e.scalarLoop(
        {0, llvm::divideCeilSigned(table.columns, depth)}, [&](Expr index) {
          Expr operand =
              table.packing.read(index / table.streams, [&](Expr word) {
                return panel.getWords(word, index % table.streams, lane)[0];
              });
          if (depth > 1)
            operand = operand.splat(1).bitcast(e.i8).zeroExtend(e.i32);
          codes.store(table.firstColumn + index * depth, operand.to(e.f32));
        });
    RowFn loadCodes = source.read(codes);
    if (!table.isQuantized())
      return loadCodes;
    return source.dequantize(
        values, table.getClusters(), table.isRemainder,
        [&](Expr, Expr channel) { return loadCodes(channel); },
        [&](Expr cluster) { return panel.getTerms(cluster, lane, 0); });
  }

  RowFn emit(const Source &source) const {
    Expr index =
        source.frame["indices"].as(source.frame.e.i32).loadIndex(source.row);
    if (!planes.scanned.front().isQuantized() &&
        planes.scanned.front().width == 1)
      return [row = Source{source.frame, source.input, index}](Expr channel) {
        return row.load(channel);
      };
    Array values = source.allocateRow();
    RowFn row;
    for (const PanelLayout &plane : planes.scanned)
      row = readPlane(source, plane, source.frame["input"], index, values);
    if (planes.remainder)
      row = readPlane(source, *planes.remainder, source.frame["remainder"],
                      index, values);
    return row;
  }

  Planes planes;
};

template <typename Function>
struct RowSpec {
  static StringRef getName() { return Function::kName; }
  SmallVector<Schedule> getSchedules() const {
    // On a CPU, enough rows that claiming a task costs little beside doing it.
    // On a GPU, enough threads that a lone row is soon done.
    return {{.name = "rows",
             .mostRows = kMaxStepRows,
             .mostTaskRows = isWarpWide ? 1 : 8,
             .threads = 256}};
  }
  bool operator==(const RowSpec &) const = default;

  RowFn reorder(const Source &source, const RowFn &compute) const {
    Emitter &e = source.frame.e;
    Interval channels = source.input.getWhole().channels;
    Array places = source.frame["places"].as(e.i32);
    Array ordered = source.allocateRow();
    if (isWarpWide) {
      e.sharedLoop(channels, e.lanes, [&](Expr channel) {
        Expr values = compute(channel);
        ordered.store(places.load(channel).getElement(0).to(e.getIndexType()),
                      values.getElement(0));
      });
      return source.read(ordered);
    }
    // Scalar loads, stored in sequence, beat a CPU's gathers and scatters.
    Array values = source.allocateRow();
    e.loop(channels, e.lanes,
           [&](Expr channel) { values.store(channel, compute(channel)); });
    e.loop(channels, e.lanes, [&](Expr first) {
      for (int64_t lane : llvm::seq(e.lanes))
        ordered.as(e.i32).store(
            first + lane, values.as(e.i32)[places.loadIndex(first + lane)]);
    });
    return source.read(ordered);
  }

  void emit(Frame &frame, const Schedule &) const {
    Rows to = frame.getRows("result", result);
    frame.e.loop(frame.rows, 1, [&](Expr row) {
      Source source = {frame, frame.getRows("input", input), row};
      RowFn compute = function.emit(source);
      to.store(row, to.getWhole(),
               reorders ? reorder(source, compute) : compute);
    });
  }

  Function function;
  RowLayout input;
  RowLayout result;
  bool reorders;
  bool isWarpWide;
};
} // namespace

template <typename Function>
static void launch(Function function, const Operand &input,
                   const Operand &result, Arguments arguments,
                   ProgramBuilder &builder) {
  OrderAttr from = getOrder(input.type);
  OrderAttr to = getOrder(result.type);
  RowSpec<Function> spec = {function,
                            builder.addRows(arguments, "input", input),
                            builder.addRows(arguments, "result", result),
                            from != to, builder.dot.isWarpWide()};
  if (spec.reorders) {
    // Where a GPU puts each channel, and where a CPU finds it.
    SmallVector<int32_t> places =
        spec.isWarpWide ? getSourcePositions(to, from, spec.input.channels)
                        : getSourcePositions(from, to, spec.input.channels);
    // Lanes past the end stay there.
    while (places.size() % builder.dot.lanes != 0)
      places.push_back(static_cast<int32_t>(places.size()));
    arguments.emplace_back("places", builder.addTable(ArrayRef(places).vec()));
  }
  builder.launch(spec, arguments, /*parts=*/1);
}

void rptq::planCopy(const Operand &from, const Operand &to,
                    ProgramBuilder &builder) {
  launch(Copy(), from, to, {}, builder);
}

void rptq::planRowOp(Operation *op, ProgramBuilder &builder) {
  Operand input = builder.get(op->getOperand(0));
  Operand result = builder.get(op->getResult(0));
  int64_t lanes = builder.dot.lanes;
  TypeSwitch<Operation *>(op)
      .Case<ReorderOp, QuantizeOp, DequantizeOp>(
          [&](auto) { planCopy(input, result, builder); })
      .Case([&](ActivationOp op) {
        launch(Activate{op.getKind()}, input, result, {}, builder);
      })
      .Case<AddOp, MultiplyOp>([&]<typename OpTy>(OpTy op) {
        Arguments arguments;
        builder.addRows(arguments, "other", op.getRhs());
        launch(Binary<OpTy>(), input, result, arguments, builder);
      })
      .Case([&](HadamardOp op) {
        launch(Hadamard{op.getSizeAttr().getInt()}, input, result, {}, builder);
      })
      .Case([&](RopeOp op) {
        Arguments arguments = {
            {"positions", builder.get(op.getPositions()).place},
            {"rates",
             builder.addTable(Rope::getRates(op.getFrequencies(), lanes))}};
        if (op.getBias())
          arguments.emplace_back("bias",
                                 builder.addVector(op.getBias(), lanes));
        launch(Rope{std::ssize(op.getFrequencies()), op.getBias() != nullptr},
               input, result, arguments, builder);
      })
      .Case([&](LayerNormOp op) {
        launch(Norm{op.getEpsilon().convertToFloat(), op.getRms()}, input,
               result,
               {{"weight", builder.addVector(op.getWeight(), lanes)},
                {"bias", builder.addVector(op.getBias(), lanes)}},
               builder);
      })
      .Case([&](EmbeddingOp op) {
        // A table that a layer also multiplies by is read from its panels.
        TypedValue<RankedTensorType> table = op.getTable();
        // Layers are searched, since the order of a value's uses is arbitrary.
        auto layers = op->getBlock()->getOps<LinearOp>();
        auto user = llvm::find_if(
            layers, [&](LinearOp layer) { return layer.getWeight() == table; });
        Planes planes = {
            {PanelLayout::get(table.getType(), builder.dot).byRows()}};
        if (user != layers.end()) {
          LinearOp linear = *user;
          planes = Planes::get(linear, builder.getDotFor(linear.getInput()));
        }
        Operand scanned = {table.getType(),
                           builder.addMatrix(table, planes.scanned)};
        Arguments arguments = {{"indices", input.place}};
        if (planes.remainder)
          arguments.emplace_back("remainder",
                                 builder.addMatrix(table, *planes.remainder));
        launch(LookUp{planes}, scanned, result, arguments, builder);
      })
      .DefaultUnreachable("not an op on rows");
}
