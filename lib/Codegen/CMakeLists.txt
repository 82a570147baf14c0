add_rptq_library(RPTQCodegenCommon
  Common/DotInstruction.cpp
  Common/Emitter.cpp
  Common/Expr.cpp
  Common/Kernel.cpp
  Common/Math.cpp
  Common/PanelLayout.cpp
  Common/Program.cpp
  Common/RowLayout.cpp
  LINK RPTQModel)

add_rptq_library(RPTQCodegenCPU
  CPU/AppendKernel.cpp
  CPU/AttentionKernel.cpp
  CPU/ConvertToVector.cpp
  CPU/LinearKernel.cpp
  CPU/PackKernelArguments.cpp
  CPU/RowKernel.cpp
  CPU/Target.cpp
  LINK RPTQCodegenCommon)
