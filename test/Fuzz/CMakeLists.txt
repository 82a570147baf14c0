# The readers are compiled again, with sanitizers.
file(GLOB readers CONFIGURE_DEPENDS
  ${PROJECT_SOURCE_DIR}/lib/Import/*.cpp
  ${PROJECT_SOURCE_DIR}/lib/Model/*.cpp
  ${PROJECT_SOURCE_DIR}/lib/Support/*.cpp)
add_library(rptq-fuzz-readers OBJECT EXCLUDE_FROM_ALL
  ${readers} ${PROJECT_SOURCE_DIR}/lib/Runtime/Artifact.cpp)
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
target_compile_options(rptq-fuzz-readers PUBLIC ${sanitizers} -O1 -gline-tables-only)
target_link_libraries(rptq-fuzz-readers PUBLIC RPTQDialect nlohmann_json::nlohmann_json)
# So that the linter sees each reader once.
set_target_properties(rptq-fuzz-readers PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_executable(rptq-fuzz EXCLUDE_FROM_ALL Readers.cpp)
target_include_directories(rptq-fuzz PRIVATE ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(rptq-fuzz PRIVATE rptq-fuzz-readers)
target_link_options(rptq-fuzz PRIVATE ${sanitizers})
