find_package(GTest REQUIRED)
include_directories(${PROJECT_SOURCE_DIR}/lib)

# Other people's programs include the public headers, in older languages.
add_library(RPTQHeaderCheck OBJECT unit/CHeaders.c unit/CXXHeaders.cpp)
set_target_properties(RPTQHeaderCheck PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF CXX_STANDARD 17)
target_compile_options(RPTQHeaderCheck PRIVATE -pedantic-errors)

add_executable(rptq-runtime-tests
  unit/CAPITest.cpp
  unit/ControlGroupsTest.cpp
  unit/EngineTest.cpp
  unit/ExecutorTest.cpp)
target_link_libraries(rptq-runtime-tests PRIVATE GTest::gtest_main RPTQHeaderCheck RPTQRuntime)
target_compile_definitions(rptq-runtime-tests
  PRIVATE RPTQ_STORED="${CMAKE_CURRENT_SOURCE_DIR}/stored")
if(NOT RPTQ_BUILD_COMPILER)
  return()
endif()

add_executable(rptq-unit-tests
  unit/BasisTest.cpp
  unit/ClusteringTest.cpp
  unit/FilesTest.cpp
  unit/GPTQTest.cpp
  unit/GradientTest.cpp
  unit/WeightTest.cpp)
target_link_libraries(rptq-unit-tests PRIVATE GTest::gtest_main RPTQQuantize)
rptq_use_mlir(rptq-unit-tests)

configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
add_subdirectory(Emulator)
add_subdirectory(Sanitized)

# The tests build these against an installed RPTQ. Here the linter sees them.
add_library(RPTQExamples OBJECT EXCLUDE_FROM_ALL
  ../examples/embed/embed.c ../examples/own_tool/own-opt.cpp)
