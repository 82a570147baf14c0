//===- RPTQOps.td - The ops of a decoder ----------------------------------===//

#ifndef RPTQ_DIALECT_RPTQ_IR_RPTQOPS_TD
#define RPTQ_DIALECT_RPTQ_IR_RPTQOPS_TD

include "mlir/IR/BuiltinAttributes.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "rptq/Dialect/RPTQ/IR/RPTQInterfaces.td"
include "rptq/Dialect/RPTQ/IR/RPTQTypes.td"

// Checks (quantized_c6), which a type cannot, on every operand and result.
def RPTQ_ClustersCoverColumns : NativeOpTrait<"ClustersCoverColumns"> {
  let cppNamespace = "::mlir::rptq";
}

def RPTQ_NoStrayAttributes : NativeOpTrait<"NoStrayAttributes"> {
  let cppNamespace = "::mlir::rptq";
}

class RPTQ_Op<string mnemonic, list<string> orderMethods = [],
              list<Trait> traits = []>
    : Op<RPTQ_Dialect, mnemonic, traits # [
          Pure, RPTQ_ClustersCoverColumns, RPTQ_NoStrayAttributes,
          DeclareOpInterfaceMethods<RPTQ_OrderedOpInterface, orderMethods>]>;

class RPTQ_ConstrainedOp<string mnemonic, list<Trait> traits = []>
    : RPTQ_Op<mnemonic, ["getOrderConstraints"], traits>;

//===----------------------------------------------------------------------===//
// Weights
//===----------------------------------------------------------------------===//

def RPTQ_ParameterOp : RPTQ_Op<"parameter"> {
  let summary = "A named weight that is kept outside the IR";
  let description = [{
    The file holds the tensor in natural order, and the result is that tensor
    in the order of its type. Reordering a weight thus changes a type and no
    data, and one stored tensor can be used in several orders.
  }];
  let arguments = (ins StrAttr:$name);
  let results = (outs RPTQ_Weight:$result);
  let assemblyFormat = "$name attr-dict `:` type($result)";
}

def RPTQ_ConstantOp : RPTQ_Op<"constant"> {
  let summary = "A weight that is written in the IR";
  let description = [{
    Like `rptq.parameter`, with the data inline and in natural order.

    - (constant_c1) `values` has the shape of the result, and holds `f32`, or
      `ui8` codes for a quantized result.
    - (constant_c2) A quantized result, and no other, has `bf16` scales and
      `ui8` zero points for each row and cluster.
  }];
  let arguments = (ins
    Builtin_DenseIntOrFPElementsAttr:$values,
    OptionalAttr<Builtin_DenseIntOrFPElementsAttr>:$scales,
    OptionalAttr<Builtin_DenseIntOrFPElementsAttr>:$zero_points
  );
  let results = (outs RPTQ_Weight:$result);
  let assemblyFormat = [{
    $values (`scales` $scales^ `zero_points` $zero_points)? attr-dict
    `->` type($result)
  }];
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Orders and quantization
//===----------------------------------------------------------------------===//

def RPTQ_ReorderOp : RPTQ_Op<"reorder", [], [AllShapesMatch<["input", "result"]>]> {
  let summary = "Moves channels from one order to another";
  let description = [{
    Each channel keeps its value, and goes from where the input's type puts it
    to where the result's type does.
  }];
  let arguments = (ins RPTQ_FloatTensor:$input);
  let results = (outs RPTQ_FloatTensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
  let hasFolder = 1;
}

def RPTQ_QuantizeOp
    : RPTQ_ConstrainedOp<"quantize", [AllShapesMatch<["input", "result"]>]> {
  let summary = "Rounds floats to codes";
  let description = [{
    In `f32` arithmetic, with `round` to nearest and ties to even:

    - static: `q = clamp(round(x * (1 / scale)) + zero_point, 0, 2^bits - 1)`.
    - dynamic: `q = round(x * (L / m))` and `scale = m / L`, where `m` is the
      largest `|x|` in the row's cluster, and at least `1e-20`.
    - fitted: with `t = x * (h / m)`, `q = clamp(2 * floor(t) + 1, -L, L)` and
      `scale = m / h * (sum(t * t) + 1e-20) / (sum(t * q) + 1e-20)`, over the
      row's cluster. `h` is `2^(bits-1)`, and 1/2 more below 4 bits, where a
      little clipping pays. No code is spent on zero, and the scale leaves the
      error orthogonal to the row, so that dot products are not shrunk.

    Any other op with a quantized result rounds it in the same way.
  }];
  let arguments = (ins RPTQ_FloatRows:$input);
  let results = (outs RPTQ_QuantizedRows:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
}

def RPTQ_DequantizeOp
    : RPTQ_ConstrainedOp<"dequantize", [AllShapesMatch<["input", "result"]>]> {
  let summary = "Turns codes into the floats that they stand for";
  let description = [{
    `x = scale * (q - zero_point)`, rounded once to `f32`.
  }];
  let arguments = (ins RPTQ_QuantizedRows:$input);
  let results = (outs RPTQ_FloatRows:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
}

def RPTQ_HadamardOp
    : RPTQ_ConstrainedOp<"hadamard", [AllShapesMatch<["input", "result"]>]> {
  let summary = "Spreads each column evenly over a run of columns";
  let description = [{
    In each run of `size` columns,
    `y[i] = sum((-1)^popcount(i & j) * x[j]) / sqrt(size)`. That keeps dot
    products, and leaves no value far larger than the rest. Since it matters
    which channels share a run, input and result must be in `order`, or in
    natural order if there is none.

    - (hadamard_c1) `size` is a power of two up to 1024 that divides the channels.
    - (hadamard_c2) `order` has a position for each channel.
  }];
  let arguments = (ins
    RPTQ_FloatRows:$input,
    I64Attr:$size,
    OptionalAttr<RPTQ_OrderAttr>:$order
  );
  let results = (outs RPTQ_Rows:$result);
  let assemblyFormat = [{
    $input (`order` qualified($order)^)? `size` $size attr-dict
    `:` type($input) `->` type($result)
  }];
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Layers
//===----------------------------------------------------------------------===//

def RPTQ_PositionsOp : RPTQ_Op<"positions"> {
  let summary = "The position of each row in its sequence, from 0";
  let arguments = (ins RPTQ_CacheType:$cache);
  let results = (outs RPTQ_Indices:$result);
  let assemblyFormat = "$cache attr-dict `:` type($result)";
}

def RPTQ_EmbeddingOp : RPTQ_ConstrainedOp<"embedding"> {
  let summary = "Looks up a row of a table for each token";
  let description = [{
    `result[t] = table[indices[t]]`, dequantized. The result may have any order:
    each channel is stored where the result's type puts it. The table's rows
    are in natural order.

    - (embedding_c1) The result has as many channels as the table has columns.
  }];
  let arguments = (ins RPTQ_Indices:$indices, RPTQ_Matrix:$table);
  let results = (outs RPTQ_FloatRows:$result);
  let assemblyFormat = [{
    $indices `,` $table attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def RPTQ_LayerNormOp
    : RPTQ_ConstrainedOp<"layer_norm", [AllShapesMatch<["input", "result"]>]> {
  let summary = "Normalizes each row";
  let description = [{
    `y = (x - mean(x)) / sqrt(variance(x) + epsilon) * weight + bias`, with the
    biased variance. With `rms` it is RMSNorm: the mean is taken to be 0.

    `weight` and `bias` are in the input's order. The result may have any order:
    each channel is stored where the result's type puts it.

    - (layer_norm_c1) `weight` and `bias` have an element for each channel.
    - (layer_norm_c2) `epsilon` is positive.
  }];
  let arguments = (ins
    RPTQ_FloatRows:$input,
    RPTQ_Vector:$weight,
    RPTQ_Vector:$bias,
    F32Attr:$epsilon,
    UnitAttr:$rms
  );
  let results = (outs RPTQ_Rows:$result);
  let assemblyFormat = [{
    (`rms` $rms^)? $input `,` $weight `,` $bias `epsilon` $epsilon attr-dict
    `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def RPTQ_LinearOp : RPTQ_ConstrainedOp<"linear", [AttrSizedOperandSegments]> {
  let summary = "Multiplies each row by a matrix";
  let description = [{
    `y = activation(x * transpose(weight) + bias) * multiplier + residual`, on
    the values that the codes stand for. Sums are in `f32`, in no stated order.
    When input and weight are quantized, the sum over a cluster may be taken
    exactly, in integers, and scaled once. With a `shortlist`, a back end may
    compute what that attribute says instead; the interpreter never does.

    - (linear_c1) The weight has a column for each channel of the input.
    - (linear_c2) The result, bias, multiplier and residual have a channel for
      each row of the weight.
    - (linear_c3) If input and weight are quantized, they have the same
      clusters.
    - (linear_c4) A layer with a shortlist has a float result and no activation,
      multiplier or residual. The shortlist has at least one group, exact
      cluster and bit, and fewer than the weight has rows, clusters and bits.
  }];
  let arguments = (ins
    RPTQ_Rows:$input,
    RPTQ_Matrix:$weight,
    Optional<RPTQ_Vector>:$bias,
    Optional<RPTQ_FloatRows>:$multiplier,
    Optional<RPTQ_FloatRows>:$residual,
    OptionalAttr<RPTQ_ActivationAttr>:$activation,
    OptionalAttr<RPTQ_ShortlistAttr>:$shortlist
  );
  let results = (outs RPTQ_Rows:$result);
  let builders = [
    OpBuilder<(ins "Type":$result, "Value":$input, "Value":$weight,
                   "Value":$bias), [{
      build($_builder, $_state, result, input, weight, bias, Value(), Value(),
            ActivationAttr(), ShortlistAttr());
    }]>
  ];
  let assemblyFormat = [{
    $input `,` $weight (`,` $bias^)? (`activation` $activation^)?
    (`multiplier` $multiplier^)? (`residual` $residual^)?
    (`shortlist` `` $shortlist^)? attr-dict
    `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def RPTQ_RopeOp
    : RPTQ_ConstrainedOp<"rope", [AllShapesMatch<["input", "result"]>]> {
  let summary = "Rotates pairs of channels by their row's position";
  let description = [{
    A head has two channels for each of the `n` frequencies. In each head, with
    `a = position * frequencies[i]`:

    - `y[i] = x[i] * cos(a) - x[i + n] * sin(a)`
    - `y[i + n] = x[i + n] * cos(a) + x[i] * sin(a)`

    Then `bias` is added. The operands are in natural order, which keeps the
    pairs. The result may have any order: each channel is stored where the
    result's type puts it.

    - (rope_c1) The channels are a whole number of heads.
    - (rope_c2) `bias` has an element for each channel.
    - (rope_c3) Each frequency is from 0 to 4.
  }];
  let arguments = (ins
    RPTQ_FloatRows:$input,
    RPTQ_Indices:$positions,
    Optional<RPTQ_Vector>:$bias,
    DenseF32ArrayAttr:$frequencies
  );
  let results = (outs RPTQ_Rows:$result);
  let assemblyFormat = [{
    $input `,` $positions (`,` $bias^)? `frequencies`
    custom<ExactFloats>($frequencies) attr-dict
    `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def RPTQ_AttentionOp : RPTQ_ConstrainedOp<"attention",
    [AllShapesMatch<["query", "result"]>, AllShapesMatch<["key", "value"]>]> {
  let summary = "Causal multi-head attention over a KV cache";
  let description = [{
    Adds each row's key and value to its sequence in the cache. Then, in each
    head, over the positions `j` of the sequence up to the row's own:
    `p = softmax(scale * q . k[j])` and `y = sum(p[j] * v[j])`.

    Key and value may have fewer heads than the query. Each then serves a *group*
    of consecutive query heads, which repeat its order and clusters.

    With `bf16`, a key or value that is float is first rounded to bfloat16, to
    nearest and ties to even, and so takes half the room in the cache.

    With a quantized query the probabilities have 8 bits too. Let `g[j]` be 1
    if `v` is static, and otherwise the scale of `v[j]`. In each block of 64
    positions, `p[j] * g[j]` is rounded to a multiple of 1/255 of the block's
    largest. Blocks start at multiples of 64, so a row's result does not depend
    on the other rows of the call.

    - (attention_c1) `heads` divides the query's channels, and the key has whole
      heads whose number divides `heads`.
    - (attention_c2) No order moves a channel to another head.
    - (attention_c3) A quantized query has a quantized key and value. Of the
      operands that are quantized, all or none are static.
    - (attention_c4) Their clusters do not cross heads, and a cluster that is
      not static is a whole head.
    - (attention_c5) Query and key have the same clusters, and the query heads of
      a group have the same scales and zero points.
    - (attention_c6) `scale` is positive.
  }];
  let arguments = (ins
    RPTQ_Rows:$query,
    RPTQ_Rows:$key,
    RPTQ_Rows:$value,
    RPTQ_CacheType:$cache,
    ConfinedAttr<I64Attr, [IntPositive]>:$heads,
    F32Attr:$scale,
    UnitAttr:$bf16
  );
  let results = (outs RPTQ_Rows:$result);
  let assemblyFormat = [{
    $query `,` $key `,` $value `in` (`bf16` $bf16^)? $cache `heads` $heads
    `scale` $scale
    attr-dict `:` `(` type($query) `,` type($key) `,` type($value) `)`
    `->` type($result)
  }];
  let extraClassDeclaration = [{
    /// The positions whose probabilities share a scale.
    static constexpr int64_t kBlockSize = 64;
    static constexpr int32_t kMaxProbabilityCode = 255;

    int64_t getHeadSize() { return getNumChannels(getType()) / getHeads(); }
    int64_t getGroupSize() {
      return getNumChannels(getType()) / getNumChannels(getKey().getType());
    }
    /// The type, order and clusters included, of a tensor that has each head of
    /// `keyOrValue` once for each query head of its group.
    RankedTensorType repeatForGroups(RankedTensorType keyOrValue) {
      return repeatHeads(keyOrValue, getHeadSize(), getGroupSize());
    }
  }];
  let hasVerifier = 1;
}

def RPTQ_ActivationOp
    : RPTQ_ConstrainedOp<"activation", [AllShapesMatch<["input", "result"]>]> {
  let summary = "Applies an activation function to each element";
  let description = [{
    | Kind | Result |
    |---|---|
    | `relu` | `max(x, 0)` |
    | `gelu` | `x / 2 * (1 + erf(x / sqrt(2)))` |
    | `gelu_tanh` | `x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)))` |
    | `silu` | `x / (1 + exp(-x))` |
  }];
  let arguments = (ins RPTQ_ActivationAttr:$kind, RPTQ_FloatRows:$input);
  let results = (outs RPTQ_FloatRows:$result);
  let assemblyFormat = [{
    $kind $input attr-dict `:` type($input) `->` type($result)
  }];
}

class RPTQ_BinaryOp<string mnemonic> : RPTQ_ConstrainedOp<mnemonic,
    [Commutative, AllShapesMatch<["lhs", "rhs", "result"]>]> {
  let arguments = (ins RPTQ_FloatRows:$lhs, RPTQ_FloatRows:$rhs);
  let results = (outs RPTQ_FloatRows:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs attr-dict `:` functional-type(operands, results)
  }];
}

def RPTQ_AddOp : RPTQ_BinaryOp<"add"> {
  let summary = "Adds a layer's result to the residual stream";
  let description = [{
    `y = lhs + rhs`, column by column, in `f32`.
  }];
}

def RPTQ_MultiplyOp : RPTQ_BinaryOp<"multiply"> {
  let summary = "Gates one layer's result by another's";
  let description = [{
    `y = lhs * rhs`, column by column, in `f32`.
  }];
}

#endif // RPTQ_DIALECT_RPTQ_IR_RPTQOPS_TD
