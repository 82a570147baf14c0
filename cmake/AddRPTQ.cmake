find_package(MLIR 22.1 REQUIRED CONFIG PATHS /usr/lib/llvm-22)
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)
include(StaticLLVM)
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/include ${MLIR_INCLUDE_DIRS})

# Parsing MLIR's headers is most of the time of a build, so every library that
# uses them shares one precompiled header.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Precompiled.cpp CONTENT "")
add_library(RPTQPrecompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
target_precompile_headers(RPTQPrecompiled PRIVATE
  <mlir/Dialect/Func/IR/FuncOps.h>
  <mlir/IR/BuiltinOps.h>
  <mlir/IR/PatternMatch.h>
  <mlir/Pass/PassManager.h>
  <filesystem>
  <random>)

# Makes `target` a user of MLIR and of the generated headers.
function(rptq_use_mlir target)
  add_dependencies(${target} RPTQIncGen)
  target_link_libraries(${target} PRIVATE $<BUILD_LOCAL_INTERFACE:RPTQStaticLLVM>)
  # Programs would get -fPIE, which the precompiled header was not built with.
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
