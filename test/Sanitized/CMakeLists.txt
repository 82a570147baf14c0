# The readers of files and the quantizer are compiled again, with ASan and UBSan.
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
set(options ${sanitizers} -O1 -gline-tables-only -fPIC)

function(list_sources result)
  list(TRANSFORM ARGN REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/lib/\\1/*.cpp" OUTPUT_VARIABLE globs)
  file(GLOB sources CONFIGURE_DEPENDS ${globs})
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

function(sanitize target)
  target_compile_options(${target} PRIVATE ${options} ${ARGN})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/lib)
  target_link_libraries(${target} PRIVATE RPTQDialect nlohmann_json::nlohmann_json MLIR LLVM)
  target_link_options(${target} PRIVATE ${sanitizers} ${ARGN})
  add_dependencies(${target} RPTQIncGen)
  # The linter sees each file once, in the ordinary build.
  set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON EXPORT_COMPILE_COMMANDS OFF)
endfunction()

list_sources(readers Import Model Support)
add_library(RPTQSanitizedReaders OBJECT ${readers} Options.cpp)
sanitize(RPTQSanitizedReaders -fsanitize=fuzzer-no-link)

add_executable(rptq-fuzz FuzzReaders.cpp ${PROJECT_SOURCE_DIR}/lib/Runtime/Artifact.cpp)
sanitize(rptq-fuzz -fsanitize=fuzzer)
set_target_properties(rptq-fuzz PROPERTIES EXPORT_COMPILE_COMMANDS ON)
target_link_libraries(rptq-fuzz PRIVATE RPTQSanitizedReaders)

rptq_add_precompiled(RPTQPrecompiledSanitized)
sanitize(RPTQPrecompiledSanitized)
list_sources(quantizer Interpreter Quantize Workflow)
add_library(RPTQSanitizedQuantizer OBJECT ${quantizer})
set_source_files_properties(${PROJECT_SOURCE_DIR}/lib/Workflow/QuantizeCheckpoint.cpp
  PROPERTIES COMPILE_DEFINITIONS RPTQ_VERSION="${PROJECT_VERSION}")
add_executable(rptq-quantize-sanitized ${PROJECT_SOURCE_DIR}/tools/rptq-quantize.cpp)
add_executable(rptq-unit-tests-sanitized ${quantizer_tests})
target_link_libraries(rptq-unit-tests-sanitized PRIVATE GTest::gtest_main)
foreach(target RPTQSanitizedQuantizer rptq-quantize-sanitized rptq-unit-tests-sanitized)
  sanitize(${target})
  target_precompile_headers(${target} REUSE_FROM RPTQPrecompiledSanitized)
endforeach()
# Objects come before libraries, so those supply only the compiler and oneDNN.
foreach(target rptq-quantize-sanitized rptq-unit-tests-sanitized)
  target_link_libraries(${target}
    PRIVATE RPTQSanitizedQuantizer RPTQSanitizedReaders RPTQWorkflow)
endforeach()

add_custom_target(sanitized DEPENDS rptq-fuzz rptq-quantize-sanitized rptq-unit-tests-sanitized)
