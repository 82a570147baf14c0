add_rptq_library(RPTQDriver
  Compile.cpp
  MachineCode.cpp
  Pipelines.cpp
  Toolchain.cpp
  Trust.cpp
  LINK RPTQCodegenCPU RPTQCodegenGPU RPTQTransforms)
