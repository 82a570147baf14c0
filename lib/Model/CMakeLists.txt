add_rptq_library(RPTQModel
  Model.cpp
  Tensors.cpp
  Weight.cpp
  LINK RPTQDialect RPTQSupport)
