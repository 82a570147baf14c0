find_library(DNNL_LIBRARY dnnl REQUIRED)
find_library(DNNL_OPENMP_LIBRARY libgomp.so.1 REQUIRED)

add_rptq_library(RPTQInterpreter
  Attention.cpp
  Evaluate.cpp
  Interpreter.cpp
  MatrixProduct.cpp
  LINK RPTQModel ${DNNL_LIBRARY} ${DNNL_OPENMP_LIBRARY})
rptq_vectorize_math(RPTQInterpreter)
