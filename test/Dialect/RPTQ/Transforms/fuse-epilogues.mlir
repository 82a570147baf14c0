// RUN: rptq-opt %s --rptq-fuse-epilogues | FileCheck %s
// RUN: rptq-opt %{block} --rptq-fuse | FileCheck %s --check-prefix=BLOCK \
// RUN:   --implicit-check-not='rptq.{{reorder|quantize |activation|add}}'

// In a block, only the residual stream is left in float.
// BLOCK: rptq.layer_norm {{.*}} -> tensor<?x8x!static
// BLOCK-COUNT-3: rptq.linear {{.*}} -> tensor<?x8x!static
// BLOCK: rptq.attention {{.*}} -> tensor<?x8x!static
// BLOCK: rptq.linear {{.*}} residual {{.*}} -> tensor<?x8xf32>
// BLOCK: rptq.layer_norm {{.*}} -> tensor<?x8x!static
// BLOCK: rptq.linear {{.*}} activation relu {{.*}} -> tensor<?x10x!static
// BLOCK: rptq.linear {{.*}} residual {{.*}} -> tensor<?x8xf32>

!x = tensor<?x4xf32>
!q = tensor<?x4x!rptq.quantized<8, dynamic, clusters [4]>>
!w = tensor<4x4xf32>

// CHECK-LABEL: func @residual_defined_later
// CHECK-NEXT: %[[LATE:.*]] = rptq.activation
// CHECK-NEXT: rptq.linear %arg0, %arg1 residual %[[LATE]]
// CHECK-NEXT: return
func.func @residual_defined_later(%x: !x, %w: !w) -> !x {
  %y = rptq.linear %x, %w : (!x, !w) -> !x
  %late = rptq.activation relu %x : !x -> !x
  %z = rptq.add %y, %late : (!x, !x) -> !x
  return %z : !x
}

// The epilogue activates before it adds.
// CHECK-LABEL: func @activation_after_add
// CHECK-NEXT: rptq.linear %arg0, %arg1 residual
// CHECK-NEXT: rptq.activation
func.func @activation_after_add(%x: !x, %w: !w) -> !x {
  %y = rptq.linear %x, %w : (!x, !w) -> !x
  %z = rptq.add %x, %y : (!x, !x) -> !x
  %a = rptq.activation relu %z : !x -> !x
  return %a : !x
}

// CHECK-LABEL: func @other_users
// CHECK-NEXT: rptq.linear %arg0, %arg1 :
// CHECK-NEXT: rptq.quantize
// CHECK-NEXT: rptq.activation
func.func @other_users(%x: !x, %w: !w) -> (!q, !x) {
  %y = rptq.linear %x, %w : (!x, !w) -> !x
  %q = rptq.quantize %y : !x -> !q
  %a = rptq.activation relu %y : !x -> !x
  return %q, %a : !q, !x
}
