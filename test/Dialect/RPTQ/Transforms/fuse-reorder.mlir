// RUN: rptq-opt %s --rptq-fuse-reorder --rptq-verify-orders --verify-diagnostics \
// RUN:   --mlir-print-local-scope | FileCheck %s --implicit-check-not=rptq.reorder

#p = #rptq.order<[2, 0, 3, 1]>
#q = #rptq.order<[1, 0, 3, 2]>
!x = tensor<?x4xf32>
!xp = tensor<?x4xf32, #p>
!xq = tensor<?x4xf32, #q>
!v = tensor<4xf32>
!w = tensor<4x4xf32>

// CHECK-LABEL: func @into_norm_stores
// CHECK: rptq.layer_norm {{.*}} : (tensor<?x4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<?x4xf32, #rptq.order<[2, 0, 3, 1]>>
func.func @into_norm_stores(%x: !x, %g: !v) -> !xp {
  %n = rptq.layer_norm %x, %g, %g epsilon 0.1 : (!x, !v, !v) -> !x
  %r = rptq.reorder %n : !x -> !xp
  return %r : !xp
}

// CHECK-LABEL: func @into_rows_and_bias_through_activation
// CHECK: rptq.parameter "w" : tensor<4x4xf32, #rptq.matrix_order<rows = <[2, 0, 3, 1]>>>
// CHECK: rptq.parameter "b" : tensor<4xf32, #rptq.order<[2, 0, 3, 1]>>
func.func @into_rows_and_bias_through_activation(%x: !x) -> !xp {
  %w = rptq.parameter "w" : !w
  %b = rptq.parameter "b" : !v
  %y = rptq.linear %x, %w, %b : (!x, !w, !v) -> !x
  %a = rptq.activation relu %y : !x -> !x
  %r = rptq.reorder %a : !x -> !xp
  return %r : !xp
}

// CHECK-LABEL: func @into_columns_through_add
// CHECK: rptq.parameter "w" : tensor<4x4xf32, #rptq.order<[2, 0, 3, 1]>>
func.func @into_columns_through_add(%a: !xp, %b: !xp) -> !x {
  %w = rptq.parameter "w" : !w
  %ra = rptq.reorder %a : !xp -> !x
  %rb = rptq.reorder %b : !xp -> !x
  %s = rptq.add %ra, %rb : (!x, !x) -> !x
  %y = rptq.linear %s, %w : (!x, !w) -> !x
  return %y : !x
}

// CHECK-LABEL: func @cancel
// CHECK-NEXT: return %arg0
func.func @cancel(%x: !x) -> !x {
  %a = rptq.reorder %x : !x -> !xp
  %b = rptq.reorder %a : !xp -> !xq
  %c = rptq.reorder %b : !xq -> !x
  return %c : !x
}

// CHECK-LABEL: func @into_weight
// CHECK-NEXT: rptq.parameter "w" : tensor<4x4xf32, #rptq.order<[2, 0, 3, 1]>>
// CHECK-NEXT: rptq.linear
func.func @into_weight(%x: !xp) -> !x {
  %w = rptq.parameter "w" : !w
  %r = rptq.reorder %w : !w -> tensor<4x4xf32, #p>
  %y = rptq.linear %x, %r : (!xp, tensor<4x4xf32, #p>) -> !x
  return %y : !x
}

// The other user of a weight keeps the order that it had.
// CHECK-LABEL: func @shared_weight
// CHECK-DAG: %[[PLAIN:.*]] = rptq.parameter "w" : tensor<4x4xf32>
// CHECK-DAG: %[[MOVED:.*]] = rptq.parameter "w" : tensor<4x4xf32, #rptq.matrix_order
// CHECK: rptq.linear %arg0, %[[MOVED]]
// CHECK: rptq.linear %arg0, %[[PLAIN]]
// CHECK: rptq.linear %arg0, %[[PLAIN]]
func.func @shared_weight(%x: !x) -> (!xp, !x, !x) {
  %w = rptq.parameter "w" : !w
  %a = rptq.linear %x, %w : (!x, !w) -> !x
  %b = rptq.linear %x, %w : (!x, !w) -> !x
  %c = rptq.linear %x, %w : (!x, !w) -> !x
  %r = rptq.reorder %a : !x -> !xp
  return %r, %b, %c : !xp, !x, !x
}

// The other user of a value follows it into the new order.
// CHECK-LABEL: func @shared_value
// CHECK: rptq.parameter "first" : tensor<4x4xf32, #rptq.matrix_order<rows = <[2, 0, 3, 1]>>>
// CHECK: rptq.parameter "second" : tensor<4x4xf32, #rptq.order<[2, 0, 3, 1]>>
func.func @shared_value(%x: !x) -> (!xp, !x) {
  %w1 = rptq.parameter "first" : !w
  %w2 = rptq.parameter "second" : !w
  %a = rptq.linear %x, %w1 : (!x, !w) -> !x
  %r = rptq.reorder %a : !x -> !xp
  %b = rptq.linear %a, %w2 : (!x, !w) -> !x
  return %r, %b : !xp, !x
}

// CHECK-LABEL: func @norm_in_two_orders
// CHECK: rptq.layer_norm {{.*}} -> tensor<?x4xf32, #rptq.order<[2, 0, 3, 1]>>
// CHECK: rptq.layer_norm {{.*}} -> tensor<?x4xf32, #rptq.order<[1, 0, 3, 2]>>
func.func @norm_in_two_orders(%x: !x, %g: !v) -> (!xp, !xq) {
  %n = rptq.layer_norm %x, %g, %g epsilon 0.1 : (!x, !v, !v) -> !x
  %a = rptq.reorder %n : !x -> !xp
  %b = rptq.reorder %n : !x -> !xq
  return %a, %b : !xp, !xq
}

// CHECK-LABEL: func @through_attention
// CHECK: rptq.parameter "v" : tensor<4x4xf32, #rptq.matrix_order<rows = <[1, 0, 3, 2]>>>
func.func @through_attention(%x: !x, %c: !rptq.cache) -> !xq {
  %w = rptq.parameter "v" : !w
  %v = rptq.linear %x, %w : (!x, !w) -> !x
  %a = rptq.attention %x, %x, %v in %c heads 2 scale 1.0 : (!x, !x, !x) -> !x
  %r = rptq.reorder %a : !x -> !xq
  return %r : !xq
}
