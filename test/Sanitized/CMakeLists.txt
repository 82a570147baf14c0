add_executable(rptq-fuzz EXCLUDE_FROM_ALL
  FuzzReaders.cpp Options.cpp ${PROJECT_SOURCE_DIR}/lib/Runtime/Artifact.cpp)
target_link_libraries(rptq-fuzz PRIVATE RPTQImport RPTQQuantize RPTQRuntimeErrors)
target_link_options(rptq-fuzz PRIVATE -fsanitize=fuzzer)
rptq_use_mlir(rptq-fuzz)
if(NOT RPTQ_SANITIZE)
  return()
endif()

# The fuzzer follows what the readers of files do.
foreach(target rptq-fuzz RPTQCommon RPTQImport RPTQModel RPTQSupport)
  target_compile_options(${target} PRIVATE -fsanitize-coverage=inline-8bit-counters,pc-table,trace-cmp)
endforeach()

# Sanitized code is slow to compile, and more so to optimize. So only the
# arithmetic is optimized, and the dialect, which hardly runs here, is left plain.
function(compile_otherwise option)
  set_property(TARGET ${ARGN} APPEND PROPERTY COMPILE_OPTIONS ${option})
  set_property(TARGET ${ARGN} PROPERTY DISABLE_PRECOMPILE_HEADERS ON)
endfunction()
compile_otherwise(-O1 RPTQInterpreter RPTQQuantize RPTQSupport)
compile_otherwise(-fno-sanitize=all RPTQDialect RPTQTransforms)

target_sources(rptq-quantize PRIVATE Options.cpp)
target_sources(rptq-unit-tests PRIVATE Options.cpp)
add_custom_target(sanitized DEPENDS rptq-fuzz rptq-quantize rptq-unit-tests)
