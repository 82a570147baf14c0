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

// -----

!x = tensor<?x70000xf32>
!q = tensor<?x70000x!rptq.quantized<8, dynamic, clusters [70000]>>
!w = tensor<4x70000x!rptq.quantized<8, stored, clusters [70000]>>
func.func @f(%x: !x) -> tensor<?x4xf32> {
  %w = rptq.parameter "w" : !w
  %q = rptq.quantize %x : !x -> !q
  // expected-error @+1 {{expected clusters of at most 65536 channels, whose products fit a 32-bit sum, but one has 70000}}
  %y = rptq.linear %q, %w : (!q, !w) -> tensor<?x4xf32>
  return %y : tensor<?x4xf32>
}

// -----

!x = tensor<?x4xf32>
!xp = tensor<?x4xf32, #rptq.order<[0, 1, 3, 2]>>
// expected-note @+1 {{producer of the key}}
func.func @f(%x: !x, %c: !rptq.cache) -> !x {
  // expected-note @+1 {{producer of the query}}
  %q = rptq.reorder %x : !x -> !xp
  // expected-error @+1 {{'rptq.attention' breaks the QK constraint}}
  %y = rptq.attention %q, %x, %x in %c heads 2 scale 1.0 : (!xp, !x, !x) -> !x
  return %y : !x
}

// -----

// expected-error @+1 {{'builtin.module' op has no attribute "rtpq.context_length"}}
module attributes {rtpq.context_length = 8} {
  func.func @f(%x: tensor<?x4xf32>) -> tensor<?x4xf32> {
    return %x : tensor<?x4xf32>
  }
}
