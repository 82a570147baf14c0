//===- RPTQTypes.td - Quantized elements and the cache --------------------===//

#ifndef RPTQ_DIALECT_RPTQ_IR_RPTQTYPES_TD
#define RPTQ_DIALECT_RPTQ_IR_RPTQTYPES_TD

include "rptq/Dialect/RPTQ/IR/RPTQAttributes.td"

def RPTQ_QuantizedType : TypeDef<RPTQ_Dialect, "Quantized"> {
  let mnemonic = "quantized";
  let summary = "An element that is quantized by clusters of columns";
  let description = [{
    The columns of the tensor are cut into consecutive clusters of the given
    sizes. An element is a code `q` of `bits` bits, and stands for
    `scale * (q - zero_point)`.

    | Scaling | Used for | Scale and zero point | Codes |
    |---|---|---|---|
    | `static` | activations | in the type, for each cluster | `0 .. 2^bits - 1` |
    | `dynamic` | activations | computed for each row and cluster; the zero point is 0 | `-L .. L`, where `L = 2^(bits-1) - 1` |
    | `fitted` | activations of few bits | as `dynamic` | the odd numbers in `-L .. L`, where `L = 2^bits - 1` |
    | `stored` | weights | in the parameter, for each row and cluster | `0 .. 2^bits - 1` |

    For example, `!rptq.quantized<8, dynamic, clusters [128, 128]>` or
    `!rptq.quantized<8, static, clusters [3, 5], scales [0.5, 2.0],
    zero_points [0, 100]>`.

    - (quantized_c1) `bits` is from 2 to 8, or to 7 if `fitted`.
    - (quantized_c2) No cluster is empty.
    - (quantized_c3) `static`, and only `static`, has a scale and a zero point
      for each cluster.
    - (quantized_c4) Scales are positive normal numbers.
    - (quantized_c5) Zero points are codes.
    - (quantized_c6) The clusters cover the columns of the tensor exactly.
  }];
  let parameters = (ins
    "unsigned":$bits,
    "Scaling":$scaling,
    ArrayRefParameter<"int32_t">:$clusterSizes,
    OptionalParameter<"DenseF32ArrayAttr">:$scales,
    OptionalParameter<"DenseI32ArrayAttr">:$zeroPoints
  );
  let assemblyFormat = [{
    `<` $bits `,` $scaling `,` `clusters` ` ` `[` $clusterSizes `]`
    (`,` `scales` custom<ExactFloats>($scales)^ `,`
     `zero_points` $zeroPoints)? `>`
  }];
  let builders = [
    TypeBuilder<(ins "unsigned":$bits, "Scaling":$scaling,
                     "ArrayRef<int32_t>":$clusterSizes), [{
      return $_get($_ctxt, bits, scaling, clusterSizes, DenseF32ArrayAttr(),
                   DenseI32ArrayAttr());
    }]>
  ];
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// Dynamic scaling treats a smaller range as this one, so that the
    /// reciprocal of a scale is finite.
    static constexpr float kMinRange = 1e-20F;

    int64_t getNumClusters() const { return getClusterSizes().size(); }
    /// The first column of each cluster, and then the number of columns.
    SmallVector<int32_t> getClusterBounds() const;
    int32_t getMaxCode() const;
    /// `h` of `rptq.quantize`: the steps from zero to the largest value.
    static float getFittedSteps(unsigned bits) {
      return static_cast<float>(1 << (bits - 1)) + (bits < 4 ? 0.5F : 0);
    }
    bool isStatic() const { return getScaling() == Scaling::Static; }
  }];
}

def RPTQ_CacheType : TypeDef<RPTQ_Dialect, "Cache"> {
  let mnemonic = "cache";
  let summary = "The sequences that the rows continue";
  let description = [{
    Says which sequence each row belongs to and at which position, and holds
    the keys and values that each `rptq.attention` saw at earlier positions.
  }];
}

class RPTQ_TensorOf<string predicate, string summary>
    : Type<CPred<"::mlir::rptq::" # predicate # "($_self)">, summary,
           "::mlir::RankedTensorType">;

def RPTQ_Indices : RPTQ_TensorOf<"isIndices", "an i32 for each token">;
def RPTQ_Vector : RPTQ_TensorOf<"isVector", "a static vector of f32">;
def RPTQ_Matrix
    : RPTQ_TensorOf<"isMatrix", "a static matrix of f32 or stored codes">;
def RPTQ_FloatRows
    : RPTQ_TensorOf<"isFloatRows", "a row of f32 for each token">;
def RPTQ_QuantizedRows
    : RPTQ_TensorOf<"isQuantizedRows",
                    "a row of static, dynamic or fitted codes for each token">;

class RPTQ_AnyOf<list<Type> types>
    : AnyTypeOf<types, "", "::mlir::RankedTensorType">;

def RPTQ_Rows : RPTQ_AnyOf<[RPTQ_FloatRows, RPTQ_QuantizedRows]>;
def RPTQ_Weight : RPTQ_AnyOf<[RPTQ_Vector, RPTQ_Matrix]>;
def RPTQ_FloatTensor : RankedTensorOf<[F32]>;

#endif // RPTQ_DIALECT_RPTQ_IR_RPTQTYPES_TD
