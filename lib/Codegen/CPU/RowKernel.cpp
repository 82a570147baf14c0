//===- RowKernel.cpp - Ops that work on one row at a time -----------------===//
//
// Each computes a row of floats into scratch, in the order of its input. Where
// the result has another order, that is only a matter of store addresses. The
// row is then written out, and quantized on the way if its type says so.
//
//===----------------------------------------------------------------------===//

#include "Kernels.h"
#include "rptq/Codegen/Common/Math.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::rptq;

namespace {
/// What a row is computed from.
struct Source {
  Expr load(const Expr &channel) const {
    return input.getFloats(row).loadWithin(input.layout.channels, channel);
  }

  void forEachVector(function_ref<void(Expr channel)> body) const {
    frame.e.loop(input.getWhole().channels, frame.e.lanes, body);
  }

  /// Sets each cluster of `values` to `(code + negatedZeroPoint) * scale`.
  void dequantize(const Array &values,
                  function_ref<Expr(Expr cluster, Expr channel)> loadCodes,
                  function_ref<PanelTerms(Expr cluster)> getTerms) const {
    Emitter &e = frame.e;
    e.loop(input.getWhole().clusters, 1, [&](Expr cluster) {
      PanelTerms terms = getTerms(cluster);
      e.loop(input.getRuns(cluster, e.lanes), 1, [&](Expr vector) {
        Expr channel = vector * e.lanes;
        Expr real = (loadCodes(cluster, channel) + terms.negatedZeroPoint) *
                    terms.scale;
        values.store(channel,
                     select(e.lanesIn(channel, input.getChannels(cluster)),
                            real, values.load(channel)));
      });
    });
  }

  Frame &frame;
  Rows input;
  Expr row;
};

/// Reorder, quantize and dequantize.
struct Copy {
  static constexpr StringLiteral kName = "copy";
  bool operator==(const Copy &) const = default;

  static void emit(const Source &source, const Array &values) {
    const Rows &input = source.input;
    if (!input.layout.isQuantized()) {
      source.forEachVector(
          [&](Expr channel) { values.store(channel, source.load(channel)); });
      return;
    }
    source.dequantize(
        values,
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

  void emit(const Source &source, const Array &values) const {
    source.forEachVector([&](Expr channel) {
      values.store(channel, activate(kind, source.load(channel)));
    });
  }

  Activation kind;
};

struct Add {
  static constexpr StringLiteral kName = "add";
  bool operator==(const Add &) const = default;

  static void emit(const Source &source, const Array &values) {
    Source other = {source.frame,
                    source.frame.getRows("addend", source.input.layout),
                    source.row};
    source.forEachVector([&](Expr channel) {
      values.store(channel, source.load(channel) + other.load(channel));
    });
  }
};

struct Norm {
  static constexpr StringLiteral kName = "norm";
  bool operator==(const Norm &) const = default;

  void emit(const Source &source, const Array &values) const {
    Emitter &e = source.frame.e;
    int64_t channels = source.input.layout.channels;
    auto average = [&](function_ref<Expr(Expr)> term) {
      Expr sums = e.foldOne(
          {0, channels}, e.lanes, e.vector(e.f32, 0),
          [&](Expr channel, Expr sum) { return sum + term(channel); });
      return sumOfLanes(sums) / channels;
    };
    Expr mean = average([&](Expr channel) { return source.load(channel); });
    Expr variance = average([&](Expr channel) {
      Expr centred = source.load(channel) - mean;
      if (channels % e.lanes != 0)
        centred = select(e.lanesBefore(channel, channels), centred, 0);
      return centred * centred;
    });
    Expr scale = 1 / sqrt(variance + epsilon);
    source.forEachVector([&](Expr channel) {
      values.store(channel, fma((source.load(channel) - mean) * scale,
                                source.frame["weight"].as(e.f32).load(channel),
                                source.frame["bias"].as(e.f32).load(channel)));
    });
  }

  float epsilon;
};

/// The input is the table, for its clusters alone.
struct LookUp {
  static constexpr StringLiteral kName = "embedding";
  bool operator==(const LookUp &) const = default;

  void emit(const Source &source, const Array &values) const {
    Emitter &e = source.frame.e;
    Expr index = source.frame["indices"].as(e.i32).loadIndex(source.row);
    Panel panel(e, table, source.frame["input"], index / table.width);
    Expr lane = index % table.width;
    e.loop({0, table.getSteps()}, 1, [&](Expr step) {
      Expr word = panel.getStep(step).load(lane, /*lanes=*/1);
      Array to = values + step * table.getStepChannels();
      if (!table.isQuantized()) {
        to.store(0, word);
        return;
      }
      for (int64_t slice : llvm::seq(table.getSlices()))
        to.store(slice * table.getStepChannels() / table.getSlices(),
                 panel.getSlice(word, slice)
                     .bitcast(e.i8)
                     .zeroExtend(e.i32)
                     .to(e.f32));
    });
    if (table.isQuantized())
      source.dequantize(
          values, [&](Expr, Expr channel) { return values.load(channel); },
          [&](Expr cluster) { return panel.getTerms(cluster, lane, 0); });
  }

  PanelLayout table;
};

template <typename Function>
struct RowSpec {
  static StringRef getName() { return Function::kName; }
  static SmallVector<Schedule> getSchedules() {
    // Enough that claiming a task costs little beside doing it.
    return {{"rows", kMaxStepRows, /*mostTaskRows=*/8}};
  }
  bool operator==(const RowSpec &) const = default;

  void emit(Frame &frame, const Schedule &) const {
    Emitter &e = frame.e;
    int64_t padded = llvm::divideCeilSigned(input.channels, e.lanes) * e.lanes;
    Array values = frame.allocate(e.f32, padded);
    Array ordered = reorders ? frame.allocate(e.f32, padded) : values;
    Rows to = frame.getRows("result", result);
    e.loop(frame.rows, 1, [&](Expr row) {
      function.emit({frame, frame.getRows("input", input), row}, values);
      // Scalar stores are faster than any CPU's scatter instruction.
      if (reorders)
        e.loop({0, input.channels}, 1, [&](Expr channel) {
          ordered.store(frame["destinations"].as(e.i32).loadIndex(channel),
                        values[channel]);
        });
      to.store(row, to.getWhole(),
               [&](Expr channel) { return ordered.load(channel); });
    });
  }

  Function function;
  RowLayout input;
  RowLayout result;
  bool reorders;
};
} // namespace

template <typename Function>
static void launch(Function function, Value input, Value result,
                   Arguments arguments, ProgramBuilder &builder) {
  OrderAttr from = getOrder(cast<RankedTensorType>(input.getType()));
  OrderAttr to = getOrder(cast<RankedTensorType>(result.getType()));
  RowSpec<Function> spec = {
      function, builder.addRows(arguments, "input", input),
      builder.addRows(arguments, "result", result), from != to};
  if (spec.reorders) {
    SmallVector<int32_t> destinations =
        getSourcePositions(to, from, spec.input.channels);
    arguments.emplace_back("destinations",
                           builder.addTable(ArrayRef(destinations).vec()));
  }
  builder.launch(spec, arguments, /*parts=*/1);
}

void rptq::planRowOp(Operation *op, const DotInstruction &dot,
                     ProgramBuilder &builder) {
  Value input = op->getOperand(0);
  Value result = op->getResult(0);
  TypeSwitch<Operation *>(op)
      .Case<ReorderOp, QuantizeOp, DequantizeOp>(
          [&](auto) { launch(Copy(), input, result, {}, builder); })
      .Case([&](ActivationOp op) {
        launch(Activate{op.getKind()}, input, result, {}, builder);
      })
      .Case([&](AddOp op) {
        Arguments arguments;
        builder.addRows(arguments, "addend", op.getRhs());
        launch(Add(), input, result, arguments, builder);
      })
      .Case([&](LayerNormOp op) {
        launch(Norm{op.getEpsilon().convertToFloat()}, input, result,
               {{"weight", builder.addVector(op.getWeight(), dot.lanes)},
                {"bias", builder.addVector(op.getBias(), dot.lanes)}},
               builder);
      })
      .Case([&](EmbeddingOp op) {
        // A table that a layer also multiplies by is read from its panels.
        Value table = op.getTable();
        bool isTied = llvm::any_of(table.getUsers(), llvm::IsaPred<LinearOp>);
        auto layout = PanelLayout::get(op.getTable().getType(),
                                       isTied ? dot.getPanelWidth() : 1);
        builder.place(table, builder.addMatrix(table, layout));
        launch(LookUp{layout}, table, result,
               {{"indices", builder.locate(input)}}, builder);
      })
      .DefaultUnreachable("not an op on rows");
}
