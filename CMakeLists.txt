cmake_minimum_required(VERSION 3.25)
project(RPTQ VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

option(RPTQ_BUILD_COMPILER "Build more than the runtime, which needs LLVM and MLIR" ON)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)

add_compile_options(-Wall -Wextra -Wno-unused-parameter)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  # Every target needs more, and this has vector rounding and integer maxima.
  add_compile_options(-march=x86-64-v2)
endif()
include_directories(include)

add_subdirectory(lib/Runtime)
if(RPTQ_BUILD_COMPILER)
  include(AddRPTQ)
  add_subdirectory(include/rptq)
  add_subdirectory(lib)
  add_subdirectory(test)
endif()
add_subdirectory(tools)
