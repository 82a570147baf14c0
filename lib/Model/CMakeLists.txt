add_rptq_library(RPTQModel
  Model.cpp
  Provenance.cpp
  Tensors.cpp
  Weight.cpp
  LINK RPTQDialect RPTQSupport)
