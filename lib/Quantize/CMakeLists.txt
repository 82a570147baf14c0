add_rptq_library(RPTQQuantize
  Balance.cpp
  Calibration.cpp
  Clustering.cpp
  GPTQ.cpp
  Hessian.cpp
  Layer.cpp
  Quantize.cpp
  Recipe.cpp
  Sites.cpp
  Statistics.cpp
  Stream.cpp
  LINK RPTQInterpreter)
rptq_vectorize_math(RPTQQuantize)
