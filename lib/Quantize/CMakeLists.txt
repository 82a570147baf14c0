add_rptq_library(RPTQQuantize
  Balance.cpp
  Calibration.cpp
  Clustering.cpp
  Estimate.cpp
  GPTQ.cpp
  Hessian.cpp
  Journal.cpp
  Layer.cpp
  Quantize.cpp
  Quantizer.cpp
  Recipe.cpp
  Sites.cpp
  Statistics.cpp
  Stream.cpp
  LINK RPTQInterpreter)
rptq_vectorize_math(RPTQQuantize)
