configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

add_subdirectory(Emulator)
add_subdirectory(Fuzz)

find_package(GTest REQUIRED)
add_executable(rptq-unit-tests
  unit/BasisTest.cpp
  unit/CAPITest.cpp
  unit/ClusteringTest.cpp
  unit/ExecutorTest.cpp
  unit/FilesTest.cpp
  unit/GPTQTest.cpp
  unit/GradientTest.cpp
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
