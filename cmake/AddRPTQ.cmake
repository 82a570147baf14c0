# Parsing MLIR's headers is most of the time of a build, so every library that
# uses them shares one precompiled header.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Precompiled.cpp CONTENT "")
add_library(RPTQPrecompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
target_precompile_headers(RPTQPrecompiled PRIVATE
  <mlir/Dialect/Func/IR/FuncOps.h>
  <mlir/IR/BuiltinOps.h>
  <mlir/IR/PatternMatch.h>
  <mlir/Pass/PassManager.h>)

# Makes `target` a user of MLIR and of the generated headers.
function(rptq_use_mlir target)
  add_dependencies(${target} RPTQIncGen)
  target_link_libraries(${target} PUBLIC MLIR LLVM)
  # Tools would get -fPIE, which the precompiled header was not built with.
  target_compile_options(${target} PRIVATE -fPIC)
  target_precompile_headers(${target} REUSE_FROM RPTQPrecompiled)
endfunction()

# add_rptq_library(Name source... [LINK library...])
function(add_rptq_library name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  add_library(${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PUBLIC ${ARG_LINK})
  rptq_use_mlir(${name})
endfunction()

# Lets the compiler turn loops over exp() into calls of glibc's vector library.
function(rptq_vectorize_math target)
  target_compile_options(${target} PRIVATE -fno-math-errno -fopenmp-simd)
  # The precompiled header was built with other flags.
  set_target_properties(${target} PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    target_compile_options(${target} PRIVATE -fveclib=libmvec)
  endif()
endfunction()
