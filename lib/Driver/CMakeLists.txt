add_rptq_library(RPTQDriver
  Compile.cpp
  MachineCode.cpp
  Pipelines.cpp
  LINK RPTQCodegenCPU RPTQTransforms lldCommon lldELF)
