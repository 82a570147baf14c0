add_rptq_library(RPTQWorkflow
  InterpretedEngine.cpp
  Job.cpp
  ModelCheck.cpp
  QuantizeCheckpoint.cpp
  Sampling.cpp
  Writer.cpp
  LINK RPTQDriver RPTQImport RPTQQuantize rptq-runtime)
target_compile_definitions(RPTQWorkflow PRIVATE RPTQ_VERSION="${PROJECT_VERSION}")
