add_rptq_library(RPTQWorkflow
  QuantizeCheckpoint.cpp
  SelfCalibration.cpp
  LINK RPTQDriver RPTQImport RPTQQuantize rptq-runtime)
set_source_files_properties(QuantizeCheckpoint.cpp
  PROPERTIES COMPILE_DEFINITIONS RPTQ_VERSION="${PROJECT_VERSION}")
