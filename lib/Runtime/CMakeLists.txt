# No LLVM here: this is all that a program needs to run a compiled model.
add_library(rptq-runtime SHARED
  Artifact.cpp
  Batch.cpp
  Bench.cpp
  CompiledEngine.cpp
  CPU/Allowance.cpp
  CPU/CPUDevice.cpp
  CPU/Executor.cpp
  CPU/Memory.cpp
  CPU/Probes.cpp
  CUDA/Context.cpp
  CUDA/CUDADevice.cpp
  Distribution.cpp
  Job.cpp
  Logits.cpp
  Models.cpp
  Profile.cpp)
target_link_libraries(rptq-runtime
  PRIVATE nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(rptq-runtime PRIVATE -fopenmp-simd)
