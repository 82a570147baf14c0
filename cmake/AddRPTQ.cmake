find_package(MLIR REQUIRED CONFIG)
find_package(LLD REQUIRED CONFIG HINTS ${LLVM_LIBRARY_DIR}/cmake/lld)
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/include ${MLIR_INCLUDE_DIRS})

# Parsing MLIR's headers is most of the time of a build, so every library that
# uses them shares one precompiled header.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Precompiled.cpp CONTENT "")
function(rptq_add_precompiled name)
  add_library(${name} OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
  target_compile_options(${name} PRIVATE ${ARGN})
  target_precompile_headers(${name} PRIVATE
    <mlir/Dialect/Func/IR/FuncOps.h>
    <mlir/IR/BuiltinOps.h>
    <mlir/IR/PatternMatch.h>
    <mlir/Pass/PassManager.h>)
endfunction()
rptq_add_precompiled(RPTQPrecompiled)

set(RPTQ_MATH_FLAGS -fno-math-errno -fopenmp-simd)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  list(APPEND RPTQ_MATH_FLAGS -fveclib=libmvec)
endif()
rptq_add_precompiled(RPTQPrecompiledForMath ${RPTQ_MATH_FLAGS})

# Makes `target` a user of MLIR and of the generated headers.
function(rptq_use_mlir target)
  add_dependencies(${target} RPTQIncGen)
  target_link_libraries(${target} PRIVATE MLIR LLVM)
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
  target_compile_options(${target} PRIVATE ${RPTQ_MATH_FLAGS})
  # A precompiled header suits only the flags that it was built with.
  target_precompile_headers(${target} REUSE_FROM RPTQPrecompiledForMath)
endfunction()
