add_rptq_library(RPTQWorkflow
  QuantizeCheckpoint.cpp
  SelfCalibration.cpp
  LINK RPTQDriver RPTQImport RPTQQuantize rptq-runtime)
