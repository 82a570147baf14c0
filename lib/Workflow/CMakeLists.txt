add_rptq_library(RPTQWorkflow
  InterpretedEngine.cpp
  Job.cpp
  ModelCheck.cpp
  QuantizeCheckpoint.cpp
  Sampling.cpp
  Writer.cpp
  LINK RPTQDriver RPTQImport RPTQQuantize rptq-runtime)
set_source_files_properties(QuantizeCheckpoint.cpp
  PROPERTIES COMPILE_DEFINITIONS RPTQ_VERSION="${PROJECT_VERSION}")
