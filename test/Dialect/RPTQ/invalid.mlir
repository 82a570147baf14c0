// RUN: rptq-opt %s --split-input-file --verify-diagnostics

// (order_c1)
// expected-error @+1 {{order is not a permutation: channel 1 appears twice}}
#p = #rptq.order<[1, 0, 1]>

// -----

// (order_c1)
// expected-error @+1 {{order is not a permutation: channel 3 is outside 0 to 2}}
#p = #rptq.order<[1, 0, 3]>

// -----

// (order_c2)
// expected-error @+1 {{expected an order of 3 channels, but got 2}}
func.func private @f(tensor<?x3xf32, #rptq.order<[1, 0]>>)

// -----

// (order_c3)
// expected-error @+1 {{natural order is written by leaving the order out}}
#p = #rptq.order<[0, 1, 2]>

// -----

// (matrix_order_c1)
// expected-error @+1 {{expected 'rows'}}
#p = #rptq.matrix_order<columns = #rptq.order<[1, 0]>>

// -----

// (matrix_order_c2)
// expected-error @+1 {{expected a matrix, but got rank 1}}
func.func private @f(tensor<2xf32, #rptq.matrix_order<rows = #rptq.order<[1, 0]>>>)

// -----

// (quantized_c1)
// expected-error @+1 {{expected 2 to 8 bits, but got 9}}
!q = !rptq.quantized<9, dynamic, clusters [4]>

// -----

// (quantized_c2)
// expected-error @+1 {{cluster 1 has size 0}}
!q = !rptq.quantized<8, dynamic, clusters [4, 0]>

// -----

// (quantized_c3)
// expected-error @+1 {{expected a scale and a zero point for each of the 2 clusters}}
!q = !rptq.quantized<8, static, clusters [1, 3], scales [1.0], zero_points [0, 0]>

// -----

// (quantized_c3)
// expected-error @+1 {{only static scaling has scales in the type}}
!q = !rptq.quantized<8, dynamic, clusters [4], scales [1.0], zero_points [0]>

// -----

// (quantized_c4)
// expected-error @+1 {{expected a positive scale, but got 0}}
!q = !rptq.quantized<8, static, clusters [4], scales [0.0], zero_points [0]>

// -----

// (quantized_c5)
// expected-error @+1 {{expected a zero point from 0 to 15, but got 16}}
!q = !rptq.quantized<4, static, clusters [4], scales [1.0], zero_points [16]>

// -----

// (quantized_c6)
func.func @f(%x: tensor<?x4xf32>) {
  // expected-error @+1 {{expected clusters that cover 4 channels, but they cover 3}}
  rptq.quantize %x : tensor<?x4xf32> -> tensor<?x4x!rptq.quantized<8, dynamic, clusters [1, 2]>>
  return
}

// -----

// (constant_c1)
// expected-error @+1 {{expected values of type 'tensor<4xf32>'}}
rptq.constant dense<1.0> : tensor<3xf32> -> tensor<4xf32>

// -----

// (constant_c2)
// expected-error @+1 {{expected scales of type 'tensor<2x1xbf16>'}}
rptq.constant dense<1> : tensor<2x4xui8> -> tensor<2x4x!rptq.quantized<4, stored, clusters [4]>>

// -----

// (embedding_c1)
func.func @f(%i: tensor<?xi32>, %t: tensor<9x4xf32>) {
  // expected-error @+1 {{expected the result to have 4 channels, but got 5}}
  rptq.embedding %i, %t : (tensor<?xi32>, tensor<9x4xf32>) -> tensor<?x5xf32>
  return
}

// -----

// (layer_norm_c1)
func.func @f(%x: tensor<?x4xf32>, %w: tensor<4xf32>, %b: tensor<3xf32>) {
  // expected-error @+1 {{expected the bias to have 4 channels, but got 3}}
  rptq.layer_norm %x, %w, %b epsilon 0.1 : (tensor<?x4xf32>, tensor<4xf32>, tensor<3xf32>) -> tensor<?x4xf32>
  return
}

// -----

// (layer_norm_c2)
func.func @f(%x: tensor<?x4xf32>, %w: tensor<4xf32>) {
  // expected-error @+1 {{expected a positive epsilon}}
  rptq.layer_norm %x, %w, %w epsilon 0.0 : (tensor<?x4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<?x4xf32>
  return
}

// -----

// (linear_c1)
func.func @f(%x: tensor<?x4xf32>, %w: tensor<2x3xf32>) {
  // expected-error @+1 {{expected the input to have 3 channels, but got 4}}
  rptq.linear %x, %w : (tensor<?x4xf32>, tensor<2x3xf32>) -> tensor<?x2xf32>
  return
}

// -----

// (linear_c2)
func.func @f(%x: tensor<?x4xf32>, %w: tensor<2x4xf32>) {
  // expected-error @+1 {{expected the residual to have 2 channels, but got 4}}
  rptq.linear %x, %w residual %x : (tensor<?x4xf32>, tensor<2x4xf32>, tensor<?x4xf32>) -> tensor<?x2xf32>
  return
}

// -----

// (linear_c3)
!x = tensor<?x4x!rptq.quantized<8, dynamic, clusters [1, 3]>>
!w = tensor<2x4x!rptq.quantized<4, stored, clusters [2, 2]>>
func.func @f(%x: !x, %w: !w) {
  // expected-error @+1 {{expected input and weight to have the same clusters, but got [1, 3] and [2, 2]}}
  rptq.linear %x, %w : (!x, !w) -> tensor<?x2xf32>
  return
}

// -----

// (linear_c4)
!w = tensor<8x4x!rptq.quantized<7, stored, clusters [2, 2]>>
func.func @f(%x: tensor<?x4xf32>, %w: !w) {
  // expected-error @+1 {{expected a shortlist with 1 to 1 exact clusters, but got 2}}
  rptq.linear %x, %w shortlist<groups = 4, exact_clusters = 2, bits = 4> : (tensor<?x4xf32>, !w) -> tensor<?x8xf32>
  return
}

// -----

// (linear_c4)
!w = tensor<8x4x!rptq.quantized<7, stored, clusters [2, 2]>>
func.func @f(%x: tensor<?x4xf32>, %w: !w) {
  // expected-error @+1 {{expected a shortlist only with a quantized weight and no epilogue}}
  rptq.linear %x, %w activation relu shortlist<groups = 4, exact_clusters = 1, bits = 4> : (tensor<?x4xf32>, !w) -> tensor<?x8xf32>
  return
}

// -----

// (rope_c1)
!x = tensor<?x6xf32>
func.func @f(%x: !x, %p: tensor<?xi32>) {
  // expected-error @+1 {{cannot split 6 channels into heads of 4}}
  rptq.rope %x, %p frequencies [1.0, 0.1] : (!x, tensor<?xi32>) -> !x
  return
}

// -----

// (rope_c2)
!x = tensor<?x4xf32>
func.func @f(%x: !x, %p: tensor<?xi32>, %b: tensor<2xf32>) {
  // expected-error @+1 {{expected the bias to have 4 channels, but got 2}}
  rptq.rope %x, %p, %b frequencies [1.0] : (!x, tensor<?xi32>, tensor<2xf32>) -> !x
  return
}

// -----

// (rope_c3)
!x = tensor<?x4xf32>
func.func @f(%x: !x, %p: tensor<?xi32>) {
  // expected-error @+1 {{expected a frequency from 0 to 4}}
  rptq.rope %x, %p frequencies [9.0] : (!x, tensor<?xi32>) -> !x
  return
}

// -----

// (attention_c1)
!q = tensor<?x6xf32>
!k = tensor<?x4xf32>
func.func @f(%q: !q, %k: !k, %c: !rptq.cache) {
  // expected-error @+1 {{cannot share 4 channels of keys among 3 heads of 2}}
  rptq.attention %q, %k, %k in %c heads 3 scale 1.0 : (!q, !k, !k) -> !q
  return
}

// -----

// (attention_c5)
!q = tensor<?x4x!rptq.quantized<8, static, clusters [2, 2], scales [1.0, 2.0], zero_points [0, 0]>>
!k = tensor<?x2x!rptq.quantized<8, static, clusters [2], scales [1.0], zero_points [0]>>
func.func @f(%q: !q, %k: !k, %c: !rptq.cache) {
  // expected-error @+1 {{cluster 1 of the query has another scale or zero point than the first head of its group}}
  rptq.attention %q, %k, %k in %c heads 2 scale 1.0 : (!q, !k, !k) -> tensor<?x4xf32>
  return
}

// -----

// (attention_c1)
!x = tensor<?x4xf32>
func.func @f(%x: !x, %c: !rptq.cache) {
  // expected-error @+1 {{cannot split 4 channels into 3 heads}}
  rptq.attention %x, %x, %x in %c heads 3 scale 1.0 : (!x, !x, !x) -> !x
  return
}

// -----

// (attention_c2)
!x = tensor<?x4xf32>
!k = tensor<?x4xf32, #rptq.order<[0, 2, 1, 3]>>
func.func @f(%x: !x, %k: !k, %c: !rptq.cache) {
  // expected-error @+1 {{the order of the key crosses a head: channel 2 moves from head 1 to head 0}}
  rptq.attention %x, %k, %x in %c heads 2 scale 1.0 : (!x, !k, !x) -> !x
  return
}

// -----

// (attention_c3)
!x = tensor<?x4xf32>
!v = tensor<?x4x!rptq.quantized<8, dynamic, clusters [2, 2]>>
func.func @f(%x: !x, %v: !v, %c: !rptq.cache) {
  // expected-error @+1 {{expected a quantized key and value, like the query}}
  rptq.attention %v, %v, %x in %c heads 2 scale 1.0 : (!v, !v, !x) -> !x
  return
}

// -----

// (attention_c3)
!x = tensor<?x2xf32>
!k = tensor<?x2x!rptq.quantized<4, fitted, clusters [2]>>
!v = tensor<?x2x!rptq.quantized<4, static, clusters [2], scales [1.0], zero_points [0]>>
func.func @f(%x: !x, %k: !k, %v: !v, %c: !rptq.cache) {
  // expected-error @+1 {{cannot mix fitted and static operands}}
  rptq.attention %x, %k, %v in %c heads 1 scale 1.0 : (!x, !k, !v) -> !x
  return
}

// -----

// (attention_c4)
!q = tensor<?x4x!rptq.quantized<8, static, clusters [1, 3], scales [1.0, 1.0], zero_points [0, 0]>>
func.func @f(%q: !q, %c: !rptq.cache) {
  // expected-error @+1 {{cluster 1 of the query crosses a head}}
  rptq.attention %q, %q, %q in %c heads 2 scale 1.0 : (!q, !q, !q) -> tensor<?x4xf32>
  return
}

// -----

// (attention_c4)
!q = tensor<?x4x!rptq.quantized<8, dynamic, clusters [1, 1, 2]>>
func.func @f(%q: !q, %c: !rptq.cache) {
  // expected-error @+1 {{expected each dynamic cluster of the query to be a head of 2 channels, but got 1}}
  rptq.attention %q, %q, %q in %c heads 2 scale 1.0 : (!q, !q, !q) -> tensor<?x4xf32>
  return
}

// -----

// (attention_c5)
!q = tensor<?x4x!rptq.quantized<8, static, clusters [1, 3], scales [1.0, 1.0], zero_points [0, 0]>>
!k = tensor<?x4x!rptq.quantized<8, static, clusters [3, 1], scales [1.0, 1.0], zero_points [0, 0]>>
func.func @f(%q: !q, %k: !k, %c: !rptq.cache) {
  // expected-error @+1 {{expected query and key to have the same clusters, but got [1, 3] and [3, 1]}}
  rptq.attention %q, %k, %k in %c heads 1 scale 1.0 : (!q, !k, !k) -> tensor<?x4xf32>
  return
}

// -----

// (attention_c6)
!x = tensor<?x4xf32>
func.func @f(%x: !x, %c: !rptq.cache) {
  // expected-error @+1 {{expected a positive scale}}
  rptq.attention %x, %x, %x in %c heads 2 scale -1.0 : (!x, !x, !x) -> !x
  return
}

// -----

// expected-error @+1 {{"rptq.weights" must be a file name with no folder}}
module attributes {rptq.weights = "../weights.safetensors"} {}

// -----

// expected-error @+1 {{"rptq.context_length" must be an i64 of at least 1}}
module attributes {rptq.context_length = 0} {}

// -----

// (quantized_c1)
// expected-error @+1 {{expected 2 to 7 bits, but got 8}}
!t = !rptq.quantized<8, fitted, clusters [4]>

// -----

// (hadamard_c1)
func.func @f(%x: tensor<?x6xf32>) {
  // expected-error @+1 {{expected a power of two up to 1024 that divides 6 channels, but got 4}}
  rptq.hadamard %x size 4 : tensor<?x6xf32> -> tensor<?x6xf32>
  return
}

// -----

// (hadamard_c2)
func.func @f(%x: tensor<?x4xf32>) {
  // expected-error @+1 {{expected an order of 4 channels, but got 2}}
  rptq.hadamard %x order #rptq.order<[1, 0]> size 2 : tensor<?x4xf32> -> tensor<?x4xf32>
  return
}

// -----

func.func @f(%x: tensor<?x4xf32>) {
  // expected-error @+1 {{'rptq.activation' op has no attribute "kidn"}}
  rptq.activation relu %x {kidn = 1} : tensor<?x4xf32> -> tensor<?x4xf32>
  return
}

// -----

// expected-error @+1 {{has no attribute "rptq.context_length"; those of the dialect go on the module}}
func.func private @f() attributes {rptq.context_length = 8}
