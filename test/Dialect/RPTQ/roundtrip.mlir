// RUN: rptq-opt %s | rptq-opt | FileCheck %s
// RUN: rptq-opt %s --mlir-print-op-generic | rptq-opt | FileCheck %s

// CHECK-DAG: #order = #rptq.order<[1, 0, 3, 2]>
// CHECK-DAG: !static = !rptq.quantized<8, static, clusters [1, 3], scales [5.000000e-01, 2.000000e+00], zero_points [0, 100]>
// CHECK-DAG: !dynamic = !rptq.quantized<8, dynamic, clusters [2, 2]>
// CHECK-DAG: !stored = !rptq.quantized<3, stored, clusters [1, 3]>
#p = #rptq.order<[1, 0, 3, 2]>
!s = !rptq.quantized<8, static, clusters [1, 3], scales [0.5, 2.0], zero_points [0, 100]>
!d = !rptq.quantized<8, dynamic, clusters [2, 2]>
!w = !rptq.quantized<3, stored, clusters [1, 3]>
!x = tensor<?x4xf32>
!weight = tensor<4x4x!w, #rptq.matrix_order<rows = #p, columns = #p>>

// CHECK-LABEL: func @every_op
func.func @every_op(%cache: !rptq.cache) -> !x {
  // CHECK: rptq.positions %{{.*}} : tensor<?xi32>
  %positions = rptq.positions %cache : tensor<?xi32>
  // CHECK: rptq.parameter "table" : tensor<9x4xf32>
  %table = rptq.parameter "table" : tensor<9x4xf32>
  // CHECK: rptq.embedding %{{.*}}, %{{.*}} : (tensor<?xi32>, tensor<9x4xf32>) -> tensor<?x4xf32>
  %x = rptq.embedding %positions, %table : (tensor<?xi32>, tensor<9x4xf32>) -> !x
  // CHECK: rptq.constant dense<1.000000e+00> : tensor<4xf32> -> tensor<4xf32>
  %ones = rptq.constant dense<1.0> : tensor<4xf32> -> tensor<4xf32>
  // CHECK: rptq.layer_norm {{.*}} epsilon 2.500000e-01 : {{.*}} -> tensor<?x4x!static, #order>
  %n = rptq.layer_norm %x, %ones, %ones epsilon 0.25
    : (!x, tensor<4xf32>, tensor<4xf32>) -> tensor<?x4x!s, #p>
  // CHECK: rptq.constant dense<7> : tensor<4x4xui8> scales dense<5.000000e-01> : tensor<4x2xbf16> zero_points dense<3> : tensor<4x2xui8>
  // CHECK-SAME: -> tensor<4x4x!stored, #rptq.matrix_order<rows = #order, columns = #order>>
  %w = rptq.constant dense<7> : tensor<4x4xui8> scales dense<0.5> : tensor<4x2xbf16>
    zero_points dense<3> : tensor<4x2xui8> -> !weight
  // CHECK: rptq.linear %{{.*}}, %{{.*}}, %{{.*}} activation gelu residual %{{.*}} :
  %y = rptq.linear %n, %w, %ones activation gelu residual %x
    : (tensor<?x4x!s, #p>, !weight, tensor<4xf32>, !x) -> tensor<?x4xf32, #p>
  // CHECK: rptq.reorder %{{.*}} : tensor<?x4xf32, #order> -> tensor<?x4xf32>
  %r = rptq.reorder %y : tensor<?x4xf32, #p> -> !x
  // CHECK: rptq.quantize %{{.*}} : tensor<?x4xf32> -> tensor<?x4x!dynamic>
  %q = rptq.quantize %r : !x -> tensor<?x4x!d>
  // CHECK: rptq.attention {{.*}} in %{{.*}} heads 2 scale 5.000000e-01 :
  %a = rptq.attention %q, %q, %q in %cache heads 2 scale 0.5
    : (tensor<?x4x!d>, tensor<?x4x!d>, tensor<?x4x!d>) -> tensor<?x4x!d>
  // CHECK: rptq.dequantize %{{.*}} : tensor<?x4x!dynamic> -> tensor<?x4xf32>
  %f = rptq.dequantize %a : tensor<?x4x!d> -> !x
  // CHECK: rptq.activation gelu_tanh %
  %g = rptq.activation gelu_tanh %f : !x -> !x
  // CHECK: rptq.add %{{.*}}, %{{.*}} :
  %z = rptq.add %x, %g : (!x, !x) -> !x
  // CHECK: rptq.layer_norm rms %
  %m = rptq.layer_norm rms %z, %ones, %ones epsilon 0.25 : (!x, tensor<4xf32>, tensor<4xf32>) -> !x
  // CHECK: rptq.rope %{{.*}}, %{{.*}}, %{{.*}} frequencies [1.000000e+00, 0.316227764] :
  %t = rptq.rope %m, %positions, %ones frequencies [1.0, 0.316227766] : (!x, tensor<?xi32>, tensor<4xf32>) -> !x
  // CHECK: rptq.multiply %{{.*}}, %{{.*}} :
  %u = rptq.multiply %t, %x : (!x, !x) -> !x
  // CHECK: rptq.hadamard %{{.*}} order #order size 2 : tensor<?x4xf32, #order> -> tensor<?x4x!fitted, #order>
  %h = rptq.hadamard %y order #p size 2
    : tensor<?x4xf32, #p> -> tensor<?x4x!rptq.quantized<3, fitted, clusters [4]>, #p>
  // CHECK: rptq.attention {{.*}} in bf16 %
  %b = rptq.attention %x, %x, %x in bf16 %cache heads 2 scale 0.5 : (!x, !x, !x) -> !x
  return %u : !x
}
