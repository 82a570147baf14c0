# No LLVM here: this is all that a program needs to run a compiled model.
add_library(rptq-runtime SHARED
  Artifact.cpp
  CompiledEngine.cpp
  Executor.cpp
  Logits.cpp
  Memory.cpp
  Models.cpp)
target_link_libraries(rptq-runtime
  PRIVATE nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
rptq_vectorize_math(rptq-runtime)
