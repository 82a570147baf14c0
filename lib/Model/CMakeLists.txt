add_rptq_library(RPTQModel
  Model.cpp
  Weight.cpp
  LINK RPTQDialect RPTQSupport)
