add_library(rptq-compiler SHARED Compiler.cpp)
target_link_libraries(rptq-compiler PRIVATE RPTQWorkflow PUBLIC rptq-runtime)
rptq_use_mlir(rptq-compiler)
# Only the C API is exported.
target_link_options(rptq-compiler PRIVATE LINKER:--exclude-libs,ALL)
