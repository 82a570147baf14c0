find_package(Boost REQUIRED CONFIG COMPONENTS context)

# With its folder first on the library path, this is the CUDA driver.
add_library(rptq-emulator SHARED
  Block.cpp
  Driver.cpp
  Jit.cpp
  Memory.cpp
  Traffic.cpp
  Warp.cpp)
target_link_libraries(rptq-emulator PRIVATE Boost::context LLVM nlohmann_json::nlohmann_json)
set_target_properties(rptq-emulator PROPERTIES
  OUTPUT_NAME cuda
  SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/emulator)
