# Cross-compiles with clang, against the conda-forge libraries that `./dev test` installs.
cmake_path(SET libraries NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../build/aarch64-libraries)
file(GLOB gcc ${libraries}/lib/gcc/aarch64-conda-linux-gnu/16.*)

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_SYSROOT ${libraries}/aarch64-conda-linux-gnu/sysroot)
foreach(language C CXX)
  set(CMAKE_${language}_COMPILER_TARGET aarch64-linux-gnu)
  # nlohmann_json and xxHash come from this machine, and the C library must not.
  set(CMAKE_${language}_FLAGS_INIT "--gcc-install-dir=${gcc} -idirafter /usr/include")
endforeach()
foreach(kind EXE SHARED)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-fuse-ld=lld -static-libgcc")
endforeach()
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
