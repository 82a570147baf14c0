# Whatever fails has a copy, and so throws with its own libstdc++.
add_library(RPTQRuntimeErrors STATIC Errors.cpp)

# What the compiler uses too.
find_path(XXHASH_HEADERS xxhash.h REQUIRED NO_CMAKE_FIND_ROOT_PATH)
add_library(RPTQCommon STATIC ControlGroups.cpp StoredFiles.cpp)
target_link_libraries(RPTQCommon PUBLIC nlohmann_json::nlohmann_json)

# No LLVM here: this is all that a program needs to run a compiled model.
add_library(RPTQRuntime OBJECT
  Artifact.cpp
  Batch.cpp
  Bench.cpp
  CompiledEngine.cpp
  CPU/CPUDevice.cpp
  CPU/Executor.cpp
  CPU/Library.cpp
  CPU/Memory.cpp
  CPU/Probes.cpp
  CUDA/Context.cpp
  CUDA/CUDADevice.cpp
  CUDA/Migration.cpp
  Distribution.cpp
  Job.cpp
  Logits.cpp
  Models.cpp
  Profile.cpp)
target_link_libraries(RPTQRuntime
  PUBLIC RPTQCommon RPTQRuntimeErrors Threads::Threads ${CMAKE_DL_LIBS})

add_library(rptq-runtime SHARED)
target_sources(rptq-runtime PUBLIC FILE_SET HEADERS
  BASE_DIRS ${PROJECT_SOURCE_DIR}/include FILES ${PROJECT_SOURCE_DIR}/include/rptq-c/Runtime.h)
target_link_libraries(rptq-runtime PRIVATE RPTQRuntime)
rptq_link_standalone(rptq-runtime)
