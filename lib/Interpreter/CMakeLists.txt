find_library(DNNL_LIBRARY dnnl REQUIRED)

add_rptq_library(RPTQInterpreter
  Attention.cpp
  Evaluate.cpp
  Gradient.cpp
  Interpreter.cpp
  MatrixProduct.cpp
  LINK RPTQModel ${DNNL_LIBRARY} -l:libgomp.so.1)
