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
  # The code generator is slow to compile and hardly runs under the sanitizers,
  # so they take it from the default build.
  if(RPTQ_SANITIZE AND name MATCHES "Codegen|Driver")
    cmake_path(RELATIVE_PATH CMAKE_CURRENT_SOURCE_DIR
      BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE folder)
    add_library(${name} STATIC IMPORTED GLOBAL)
    set_property(TARGET ${name}
      PROPERTY IMPORTED_LOCATION ${PROJECT_SOURCE_DIR}/build/${folder}/lib${name}.a)
    target_link_libraries(${name} INTERFACE ${ARG_LINK})
    return()
  endif()
  add_library(${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PUBLIC ${ARG_LINK})
  rptq_use_mlir(${name})
endfunction()
