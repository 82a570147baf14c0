// RUN: rptq-opt %s --rptq-fuse-reorder --verify-diagnostics | FileCheck %s

#p = #rptq.order<[2, 0, 3, 1]>
#q = #rptq.order<[1, 0, 3, 2]>
!x = tensor<?x4xf32>
!xp = tensor<?x4xf32, #p>
!xq = tensor<?x4xf32, #q>
!w = tensor<4x4xf32>

// Two reorders that must stay still become one.
// CHECK-LABEL: func @signature
// CHECK-NEXT: rptq.reorder %arg0
// CHECK-NEXT: return
// expected-note @+1 {{the input cannot change: an argument fixes its order}}
func.func @signature(%x: !x) -> !xp {
  %a = rptq.reorder %x : !x -> !xq
  // expected-remark @+1 {{reorder is not fused}}
  %b = rptq.reorder %a : !xq -> !xp
  // expected-note @+1 {{the result cannot change: a returned value fixes its order}}
  return %b : !xp
}

// CHECK-LABEL: func @head_and_cluster
// CHECK: rptq.reorder
!clustered = tensor<?x4x!rptq.quantized<8, dynamic, clusters [1, 3]>, #p>
func.func @head_and_cluster(%x: !x, %c: !rptq.cache) {
  %w = rptq.parameter "v" : !w
  %v = rptq.linear %x, %w : (!x, !w) -> !x
  // expected-note @+1 {{the input cannot change: a channel would cross a head}}
  %a = rptq.attention %x, %x, %v in %c heads 2 scale 1.0 : (!x, !x, !x) -> !x
  // expected-remark @+1 {{reorder is not fused}}
  %r = rptq.reorder %a : !x -> !xp
  // expected-note @+1 {{the result cannot change: a channel would leave its cluster}}
  %q = rptq.quantize %r : !xp -> !clustered
  return
}

// Fusing must not hide a fault from -rptq-verify-orders.
// CHECK-LABEL: func @disagreement
// CHECK: rptq.reorder
func.func @disagreement(%x: !x) -> !xp {
  // expected-note @+1 {{the input cannot change: the orders around it disagree already}}
  %w = rptq.parameter "w" : tensor<4x4xf32, #rptq.matrix_order<rows = #q>>
  %y = rptq.linear %x, %w : (!x, tensor<4x4xf32, #rptq.matrix_order<rows = #q>>) -> !x
  // expected-remark @+1 {{reorder is not fused}}
  %r = rptq.reorder %y : !x -> !xp
  // expected-note @+1 {{the result cannot change: a returned value fixes its order}}
  return %r : !xp
}
