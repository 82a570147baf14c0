add_rptq_library(RPTQCodegenCommon
  Common/AppendKernel.cpp
  Common/CachePage.cpp
  Common/DotInstruction.cpp
  Common/Emitter.cpp
  Common/Expr.cpp
  Common/Kernel.cpp
  Common/Linear.cpp
  Common/Math.cpp
  Common/Packing.cpp
  Common/PanelLayout.cpp
  Common/Plan.cpp
  Common/Program.cpp
  Common/RowKernel.cpp
  Common/RowLayout.cpp
  LINK RPTQModel RPTQTransforms)

add_rptq_library(RPTQCodegenCPU
  CPU/AttentionKernel.cpp
  CPU/ClusterProduct.cpp
  CPU/ConvertToVector.cpp
  CPU/LinearKernel.cpp
  CPU/PackKernelArguments.cpp
  CPU/Probes.cpp
  CPU/ShortlistKernel.cpp
  CPU/Target.cpp
  LINK RPTQCodegenCommon)

add_rptq_library(RPTQCodegenGPU
  GPU/AttentionKernel.cpp
  GPU/BlockEmitter.cpp
  GPU/ConvertToGPU.cpp
  GPU/ConvertToNVVM.cpp
  GPU/LinearKernel.cpp
  GPU/LinearProduct.cpp
  GPU/WarpTile.cpp
  LINK RPTQCodegenCommon)
