add_library(rptq-compiler SHARED Compiler.cpp)
target_sources(rptq-compiler PUBLIC FILE_SET HEADERS
  BASE_DIRS ${PROJECT_SOURCE_DIR}/include FILES ${PROJECT_SOURCE_DIR}/include/rptq-c/Compiler.h)
target_link_libraries(rptq-compiler PRIVATE RPTQWorkflow PUBLIC rptq-runtime)
rptq_use_mlir(rptq-compiler)
rptq_link_standalone(rptq-compiler)
# It has threads and a handler for exit, which must not outlive its code.
target_link_options(rptq-compiler PRIVATE LINKER:-z,nodelete)
