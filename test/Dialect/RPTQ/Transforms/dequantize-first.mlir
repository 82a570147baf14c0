// RUN: rptq-opt %s --rptq-dequantize-first | FileCheck %s --check-prefixes=CHECK,ALL
// RUN: rptq-opt %s --rptq-dequantize-first=only-if-needed | FileCheck %s --check-prefixes=CHECK,NEEDED

!x = tensor<?x4xf32>
!q = tensor<?x4x!rptq.quantized<4, fitted, clusters [4]>>
!w = tensor<4x4x!rptq.quantized<3, stored, clusters [4]>>

// CHECK: func.func @f(%[[Q:.*]]: tensor<?x4x!fitted>, %[[CODES:.*]]: tensor<4x4x!stored>, %[[FLOATS:.*]]: tensor<4x4xf32>,
func.func @f(%q: !q, %codes: !w, %floats: tensor<4x4xf32>, %cache: !rptq.cache) -> (!x, !x, !x) {
  // ALL-NEXT: %[[X:.*]] = rptq.dequantize %[[Q]]
  // ALL-NEXT: rptq.linear %[[X]], %[[CODES]]
  // NEEDED-NEXT: rptq.linear %[[Q]], %[[CODES]]
  %a = rptq.linear %q, %codes : (!q, !w) -> !x
  // CHECK-NEXT: %[[Y:.*]] = rptq.dequantize %[[Q]]
  // CHECK-NEXT: rptq.linear %[[Y]], %[[FLOATS]]
  %b = rptq.linear %q, %floats : (!q, tensor<4x4xf32>) -> !x
  // The key and value stay as the cache holds them.
  // ALL-NEXT: %[[Z:.*]] = rptq.dequantize %[[Q]]
  // ALL-NEXT: rptq.attention %[[Z]], %[[Q]], %[[Q]]
  // NEEDED-NEXT: rptq.attention %[[Q]], %[[Q]], %[[Q]]
  %c = rptq.attention %q, %q, %q in %cache heads 1 scale 1.0 : (!q, !q, !q) -> !x
  return %a, %b, %c : !x, !x, !x
}
