// RUN: rptq-opt %s --split-input-file --rptq-convert-to-vector --verify-diagnostics

!w = tensor<4x4x!rptq.quantized<4, stored, clusters [4]>>
func.func @f(%x: tensor<?x4xf32>) -> tensor<?x4xf32> {
  %w = rptq.parameter "w" : !w
  // expected-error @+1 {{input and weight must both be quantized, or both be float}}
  %y = rptq.linear %x, %w : (tensor<?x4xf32>, !w) -> tensor<?x4xf32>
  return %y : tensor<?x4xf32>
}

// -----

!w = tensor<4x4x!rptq.quantized<5, stored, clusters [4]>>
func.func @f(%i: tensor<?xi32>) -> tensor<?x4xf32> {
  %w = rptq.parameter "w" : !w
  // expected-error @+1 {{weights must have 4 or 8 bits}}
  %y = rptq.embedding %i, %w : (tensor<?xi32>, !w) -> tensor<?x4xf32>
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
