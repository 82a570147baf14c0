configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

add_subdirectory(Emulator)
find_package(GTest REQUIRED)
set(quantizer_tests
  ${CMAKE_CURRENT_SOURCE_DIR}/unit/BasisTest.cpp
  ${CMAKE_CURRENT_SOURCE_DIR}/unit/ClusteringTest.cpp
  ${CMAKE_CURRENT_SOURCE_DIR}/unit/GPTQTest.cpp
  ${CMAKE_CURRENT_SOURCE_DIR}/unit/GradientTest.cpp)
add_subdirectory(Sanitized)

add_executable(rptq-unit-tests
  ${quantizer_tests}
  unit/CAPITest.cpp
  unit/ExecutorTest.cpp
  unit/FilesTest.cpp
  unit/WeightTest.cpp)
target_include_directories(rptq-unit-tests PRIVATE ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(rptq-unit-tests
  PRIVATE GTest::gtest_main RPTQCHeaders RPTQQuantize rptq-runtime)
rptq_use_mlir(rptq-unit-tests)

# The public headers must be C.
add_library(RPTQCHeaders OBJECT unit/CHeaders.c)
set_target_properties(RPTQCHeaders PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(RPTQCHeaders PRIVATE -pedantic-errors)

# The tests build these against an installed RPTQ. Here the linter sees them.
add_library(RPTQEmbedExample OBJECT EXCLUDE_FROM_ALL ../examples/embed/embed.c)
add_library(RPTQToolExample OBJECT EXCLUDE_FROM_ALL ../examples/own_tool/own-opt.cpp)
rptq_use_mlir(RPTQToolExample)
