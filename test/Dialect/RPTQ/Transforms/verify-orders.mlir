// RUN: rptq-opt %s --rptq-verify-orders --verify-diagnostics

#p = #rptq.order<[0, 1, 3, 2]>
!x = tensor<?x4xf32>
!xp = tensor<?x4xf32, #p>
!rows = tensor<4x4xf32, #rptq.matrix_order<rows = #p>>

func.func @residual(
    // expected-note @+1 {{producer of the left operand}}
    %x: !x) {
  %w = rptq.parameter "fc2" : !rows
  // expected-note @+1 {{producer of the right operand}}
  %y = rptq.linear %x, %w : (!x, !rows) -> !xp
  // expected-error @+1 {{'rptq.add' breaks the residual constraint: position 2 holds channel 2 in the left operand, but channel 3 in the right operand}}
  rptq.add %x, %y : (!x, !xp) -> !x
  return
}

func.func @fused_residual(
    // expected-note @+1 {{producer of the residual}}
    %x: !x) {
  %w = rptq.parameter "fc2" : !rows
  // expected-error @+2 {{breaks the residual constraint: position 2 holds channel 2 in the residual, but channel 3 in the result}}
  // expected-note @+1 {{producer of the result}}
  rptq.linear %x, %w residual %x : (!x, !rows, !x) -> !xp
  return
}

func.func @query_and_key(%x: !x, %c: !rptq.cache) {
  // expected-note @+1 {{producer of the query}}
  %q = rptq.reorder %x : !x -> !xp
  // expected-note @+1 {{producer of the key}}
  %k = rptq.activation relu %x : !x -> !x
  // expected-error @+1 {{'rptq.attention' breaks the QK constraint: position 2 holds channel 3 in the query, but channel 2 in the key}}
  rptq.attention %q, %k, %x in %c heads 2 scale 1.0 : (!xp, !x, !x) -> !x
  return
}

func.func @columns(%x: !x) {
  // expected-note @+1 {{producer of the input}}
  %r = rptq.reorder %x : !x -> !xp
  // expected-note @+1 {{producer of the weight's columns}}
  %w = rptq.parameter "w" : tensor<4x4xf32>
  // expected-error @+1 {{breaks the column constraint: position 2 holds channel 3 in the input, but channel 2 in the weight's columns}}
  rptq.linear %r, %w : (!xp, tensor<4x4xf32>) -> !x
  return
}

func.func @bias(%x: !x) {
  // expected-note @+1 {{producer of the weight's rows}}
  %w = rptq.parameter "w" : !rows
  // expected-note @+1 {{producer of the bias}}
  %b = rptq.parameter "b" : tensor<4xf32>
  // expected-error @+1 {{breaks the row constraint: position 2 holds channel 3 in the weight's rows, but channel 2 in the bias}}
  rptq.linear %x, %w, %b : (!x, !rows, tensor<4xf32>) -> !xp
  return
}

func.func @table(%i: tensor<?xi32>) {
  // expected-note @+1 {{producer of the table's rows}}
  %t = rptq.parameter "t" : !rows
  // expected-error @+1 {{breaks the lookup constraint: position 2 holds channel 3 in the table's rows, which may not move there}}
  rptq.embedding %i, %t : (tensor<?xi32>, !rows) -> !x
  return
}

!shared = tensor<?x2xf32, #rptq.order<[1, 0]>>
!repeated = tensor<?x4xf32, #rptq.order<[1, 0, 3, 2]>>
func.func @grouped_heads(
    %right: !repeated,
    // expected-note @+1 {{producer of the query}}
    %wrong: tensor<?x4xf32, #rptq.order<[1, 0, 2, 3]>>,
    // expected-note @+1 {{producer of the key}}
    %k: !shared, %c: !rptq.cache) {
  rptq.attention %right, %k, %k in %c heads 2 scale 1.0 : (!repeated, !shared, !shared) -> !repeated
  // expected-error @+1 {{breaks the QK constraint: position 2 holds channel 2 in the query, but channel 3 in the key}}
  rptq.attention %wrong, %k, %k in %c heads 2 scale 1.0
    : (tensor<?x4xf32, #rptq.order<[1, 0, 2, 3]>>, !shared, !shared) -> !repeated
  return
}

func.func @pairs(
    // expected-note @+1 {{producer of the input}}
    %x: !xp, %p: tensor<?xi32>) {
  // expected-error @+1 {{breaks the pairing constraint: position 2 holds channel 3 in the input, which may not move there}}
  rptq.rope %x, %p frequencies [1.0, 0.1] : (!xp, tensor<?xi32>) -> !x
  return
}

func.func @mixing(
    // expected-note @+1 {{producer of the input}}
    %x: !x) {
  // expected-error @+1 {{breaks the mixing constraint: position 0 holds channel 0 in the input, which may not move there}}
  rptq.hadamard %x order #rptq.order<[3, 1, 2, 0]> size 2 : !x -> !x
  return
}
