// RUN: rptq-opt %s --split-input-file --rptq-convert-to-vector --verify-diagnostics

!q = tensor<?x4x!rptq.quantized<8, dynamic, clusters [4]>>
func.func @f(%x: tensor<?x4xf32>) -> tensor<?x4xf32> {
  %w = rptq.parameter "w" : tensor<4x4xf32>
  %q = rptq.quantize %x : tensor<?x4xf32> -> !q
  // expected-error @+1 {{needs a float input for its float weight: run -rptq-dequantize-first}}
  %y = rptq.linear %q, %w : (!q, tensor<4x4xf32>) -> tensor<?x4xf32>
  return %y : tensor<?x4xf32>
}

// -----

func.func @f(%x: tensor<?x4xf32>) -> tensor<?x4xf32> {
  // expected-error @+1 {{'arith.addf' op is not allowed: a model holds only RPTQ ops}}
  %y = arith.addf %x, %x : tensor<?x4xf32>
  return %y : tensor<?x4xf32>
}

// -----

// expected-error @+1 {{a model takes tokens or float rows}}
func.func @f(%x: tensor<?x4xf32>, %y: tensor<?x4xf32>) -> tensor<?x4xf32> {
  return %y : tensor<?x4xf32>
}
