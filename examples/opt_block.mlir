// One OPT block as the RPTQ paper quantizes it: 8 channels, 2 heads, 4-bit
// weights, 8-bit activations, and an explicit reorder at each of its five sites.
//
// Fusing leaves no reorder. The norms store in a new order, and the weights
// before the other sites have their rows reordered:
//
// RUN: rptq-opt %s --rptq-fuse-reorder --rptq-verify-orders \
// RUN:   | FileCheck %s --implicit-check-not=rptq.reorder
//
// CHECK: rptq.layer_norm {{.*}} -> tensor<?x8xf32, #order
// CHECK: rptq.linear {{.*}} #rptq.matrix_order<rows = #order
//
// Compiled, it takes rows of floats and gives what the interpreter gives:
//
// RUN: rptq-compile %s -o %t.out
// RUN: rptq-interpret %s --input %S/opt_block_input.txt > %t.expected
// RUN: rptq-run %t.out --input %S/opt_block_input.txt --expect %t.expected --tolerance 1e-4

// An order lists the channel at each position. Channels 2 and 5 of a norm's
// output are far larger than the rest, so R1 and R4 put them side by side.
#r1 = #rptq.order<[2, 5, 0, 1, 3, 4, 6, 7]>
#r4 = #rptq.order<[5, 2, 7, 0, 3, 1, 4, 6]>
// Q and K share R2. It and R3 stay inside each head of 4 channels.
#r2 = #rptq.order<[3, 0, 1, 2, 5, 6, 4, 7]>
#r3 = #rptq.order<[1, 2, 0, 3, 7, 4, 5, 6]>
#r5 = #rptq.order<[9, 4, 0, 7, 2, 1, 3, 5, 6, 8]>

// Each cluster of an activation has its own scale and zero point.
!normed = !rptq.quantized<8, static, clusters [2, 6], scales [0.125, 0.02], zero_points [100, 128]>
!qk = !rptq.quantized<8, static, clusters [1, 3, 2, 2], scales [0.06, 0.04, 0.05, 0.04], zero_points [120, 128, 140, 128]>
!v = !rptq.quantized<8, static, clusters [2, 2, 1, 3], scales [0.05, 0.04, 0.06, 0.04], zero_points [128, 110, 128, 135]>
!hidden = !rptq.quantized<8, static, clusters [3, 7], scales [0.04, 0.02], zero_points [0, 0]>

// A weight is cut where its input is, with a scale for each row and cluster.
!w_normed = !rptq.quantized<4, stored, clusters [2, 6]>
!w_v = !rptq.quantized<4, stored, clusters [2, 2, 1, 3]>
!w_hidden = !rptq.quantized<4, stored, clusters [3, 7]>

func.func @block(%x: tensor<?x8xf32>, %cache: !rptq.cache) -> tensor<?x8xf32> {
  // Data is written in natural order. The type says in which order it is read.
  %gamma = rptq.constant dense<[1.0, 0.9, 6.0, 1.1, 1.0, 5.0, 0.8, 1.0]>
    : tensor<8xf32> -> tensor<8xf32>
  %beta = rptq.constant dense<[0.0, 0.1, 2.0, -0.1, 0.0, 3.0, 0.2, 0.0]>
    : tensor<8xf32> -> tensor<8xf32>
  %wq = rptq.constant dense<[
      [12,  1,  2,  3,  2, 12, 13,  9], [ 0,  1,  5,  6,  9,  7,  4,  2],
      [11, 11,  0,  1,  7,  6, 14,  8], [ 6,  6, 10,  9,  2, 11, 12, 15],
      [12,  4,  5, 10, 10, 11, 13,  4], [15,  0,  1, 15, 15,  4,  2,  5],
      [ 0, 14, 10,  9,  3,  7,  3, 12], [ 7,  0,  4, 11,  8,  5,  4,  1]
    ]> : tensor<8x8xui8>
    scales dense<0.03125> : tensor<8x2xbf16>
    zero_points dense<8> : tensor<8x2xui8>
    -> tensor<8x8x!w_normed, #r1>
  %wk = rptq.constant dense<[
      [ 9, 10,  8, 14, 14,  3,  9, 10], [ 3,  4,  7, 11,  4, 11, 10,  3],
      [ 6, 13, 13, 10,  0, 10,  3, 13], [14,  6, 15, 12,  5, 14,  6,  1],
      [ 9, 13, 10,  6, 14,  7,  6,  2], [ 3, 11, 12,  4, 10, 13,  2,  4],
      [ 8,  8,  6,  6,  2,  9, 14,  3], [12,  2,  0, 11,  2, 12,  5,  9]
    ]> : tensor<8x8xui8>
    scales dense<0.03125> : tensor<8x2xbf16>
    zero_points dense<8> : tensor<8x2xui8>
    -> tensor<8x8x!w_normed, #r1>
  %wv = rptq.constant dense<[
      [15, 14,  7,  3,  4, 13,  9,  2], [14, 15, 15,  9, 15,  9,  8, 15],
      [ 9, 12,  5, 12, 15,  0,  8,  5], [ 0,  1,  4,  3, 11,  3, 10, 13],
      [ 7,  2,  1,  4,  6,  7,  4, 13], [ 9, 15, 14, 11,  0,  3, 11,  8],
      [15, 11, 13,  0,  4, 10, 10,  5], [ 2,  9,  1, 10, 12, 10,  1,  8]
    ]> : tensor<8x8xui8>
    scales dense<0.03125> : tensor<8x2xbf16>
    zero_points dense<8> : tensor<8x2xui8>
    -> tensor<8x8x!w_normed, #r1>
  %wo = rptq.constant dense<[
      [ 4,  8, 10,  3,  0,  7,  9,  2], [14,  7, 15,  8, 11, 12,  7,  6],
      [10,  0,  9,  8,  2,  3,  0, 11], [10,  6, 15,  6,  4, 14,  1,  6],
      [ 0,  5, 11,  5,  7,  7,  0,  1], [ 4,  8,  1, 14, 13,  9, 11, 11],
      [ 0, 15,  0, 13, 13, 11,  2, 13], [15, 13, 11,  4,  8,  7, 13,  5]
    ]> : tensor<8x8xui8>
    scales dense<0.0625> : tensor<8x4xbf16>
    zero_points dense<8> : tensor<8x4xui8>
    -> tensor<8x8x!w_v, #r3>
  %w1 = rptq.constant dense<[
      [ 6,  4,  7,  9,  7,  5,  8,  9], [ 2,  9, 11,  1,  9,  7, 14,  6],
      [ 5, 11, 13,  1,  1,  2,  5,  8], [ 9,  6, 14, 10,  2,  5,  3,  3],
      [13, 14,  6,  3, 13,  2,  2,  4], [ 5,  5,  4,  3, 10,  8, 10, 14],
      [14,  2, 12,  6, 13, 10,  0, 14], [14, 15,  0,  2, 10,  8,  1, 14],
      [ 3,  0, 13,  9,  0,  2, 14, 12], [13, 15,  4,  8,  5,  0,  3,  1]
    ]> : tensor<10x8xui8>
    scales dense<0.03125> : tensor<10x2xbf16>
    zero_points dense<8> : tensor<10x2xui8>
    -> tensor<10x8x!w_normed, #r4>
  %b1 = rptq.constant dense<[0.6, 1.0, -0.5, 0.6, 0.1, 0.4, 0.6, 0.7, 0.7, 0.4]>
    : tensor<10xf32> -> tensor<10xf32>
  %w2 = rptq.constant dense<[
      [ 6,  7,  0, 12,  4,  8,  8,  2,  3,  7], [ 1, 13,  5,  9,  2, 15,  7,  0,  5,  5],
      [ 3, 12, 15, 10,  2,  8,  7, 10, 13, 14], [12, 10,  7,  8,  2,  8,  8, 10,  7,  5],
      [ 8, 10,  3,  9,  5, 12,  9,  7,  0,  0], [ 3,  8,  7, 13,  2, 10,  6, 10,  1,  6],
      [ 2,  5,  3, 11, 10,  1,  4, 13, 14, 14], [ 1, 15,  6,  2, 11,  1,  0, 14,  1,  6]
    ]> : tensor<8x10xui8>
    scales dense<0.0625> : tensor<8x2xbf16>
    zero_points dense<8> : tensor<8x2xui8>
    -> tensor<8x10x!w_hidden, #r5>

  // R1: the attention norm's output.
  %n1 = rptq.layer_norm %x, %gamma, %beta epsilon 1.0e-5
    : (tensor<?x8xf32>, tensor<8xf32>, tensor<8xf32>) -> tensor<?x8xf32>
  %n1_r = rptq.reorder %n1 : tensor<?x8xf32> -> tensor<?x8xf32, #r1>
  %n1_q = rptq.quantize %n1_r : tensor<?x8xf32, #r1> -> tensor<?x8x!normed, #r1>
  %q = rptq.linear %n1_q, %wq
    : (tensor<?x8x!normed, #r1>, tensor<8x8x!w_normed, #r1>) -> tensor<?x8xf32>
  %k = rptq.linear %n1_q, %wk
    : (tensor<?x8x!normed, #r1>, tensor<8x8x!w_normed, #r1>) -> tensor<?x8xf32>
  %v = rptq.linear %n1_q, %wv
    : (tensor<?x8x!normed, #r1>, tensor<8x8x!w_normed, #r1>) -> tensor<?x8xf32>

  // R2: Q and K, in one order, or their product would pair the wrong channels.
  %q_r = rptq.reorder %q : tensor<?x8xf32> -> tensor<?x8xf32, #r2>
  %q_q = rptq.quantize %q_r : tensor<?x8xf32, #r2> -> tensor<?x8x!qk, #r2>
  %k_r = rptq.reorder %k : tensor<?x8xf32> -> tensor<?x8xf32, #r2>
  %k_q = rptq.quantize %k_r : tensor<?x8xf32, #r2> -> tensor<?x8x!qk, #r2>

  // R3: V, whose order the attention's result keeps.
  %v_r = rptq.reorder %v : tensor<?x8xf32> -> tensor<?x8xf32, #r3>
  %v_q = rptq.quantize %v_r : tensor<?x8xf32, #r3> -> tensor<?x8x!v, #r3>
  %a = rptq.attention %q_q, %k_q, %v_q in %cache heads 2 scale 0.5
    : (tensor<?x8x!qk, #r2>, tensor<?x8x!qk, #r2>, tensor<?x8x!v, #r3>) -> tensor<?x8xf32, #r3>
  %a_q = rptq.quantize %a : tensor<?x8xf32, #r3> -> tensor<?x8x!v, #r3>

  // What is added to the residual stream is in that stream's order.
  %o = rptq.linear %a_q, %wo
    : (tensor<?x8x!v, #r3>, tensor<8x8x!w_v, #r3>) -> tensor<?x8xf32>
  %y = rptq.add %x, %o : (tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x8xf32>

  // R4: the FFN norm's output.
  %n2 = rptq.layer_norm %y, %gamma, %beta epsilon 1.0e-5
    : (tensor<?x8xf32>, tensor<8xf32>, tensor<8xf32>) -> tensor<?x8xf32>
  %n2_r = rptq.reorder %n2 : tensor<?x8xf32> -> tensor<?x8xf32, #r4>
  %n2_q = rptq.quantize %n2_r : tensor<?x8xf32, #r4> -> tensor<?x8x!normed, #r4>
  %up = rptq.linear %n2_q, %w1, %b1
    : (tensor<?x8x!normed, #r4>, tensor<10x8x!w_normed, #r4>, tensor<10xf32>) -> tensor<?x10xf32>

  // R5: the FFN's hidden layer. This reorder fuses up through the ReLU.
  %h = rptq.activation relu %up : tensor<?x10xf32> -> tensor<?x10xf32>
  %h_r = rptq.reorder %h : tensor<?x10xf32> -> tensor<?x10xf32, #r5>
  %h_q = rptq.quantize %h_r : tensor<?x10xf32, #r5> -> tensor<?x10x!hidden, #r5>
  %down = rptq.linear %h_q, %w2
    : (tensor<?x10x!hidden, #r5>, tensor<8x10x!w_hidden, #r5>) -> tensor<?x8xf32>
  %z = rptq.add %y, %down : (tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x8xf32>
  return %z : tensor<?x8xf32>
}
