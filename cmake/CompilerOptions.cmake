# How all of the project is compiled and linked.

set(least_GNU 16)
set(least_Clang 22)
foreach(language C CXX)
  set(id ${CMAKE_${language}_COMPILER_ID})
  set(version ${CMAKE_${language}_COMPILER_VERSION})
  if(NOT DEFINED least_${id} OR version VERSION_LESS least_${id})
    message(FATAL_ERROR "rptq needs GCC 16 or later, but the compiler is ${id} ${version}")
  endif()
endforeach()

set(CMAKE_C_STANDARD 23)
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# MLIR's templates are instantiated once for several files, which halves a build.
option(CMAKE_UNITY_BUILD "Compile several files at once" ON)
if(CMAKE_EXPORT_COMPILE_COMMANDS)
  # Otherwise clang-tidy may find an older GCC's headers than the compiler does.
  set(CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES ${CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES})
endif()
# Assertions stay on.
set(CMAKE_CXX_FLAGS_RELEASE -O2)

add_compile_options(-Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers)
# A later compiler's new warnings must not stop a user's build.
if(RPTQ_BUILD_TESTS AND version MATCHES "^${least_${id}}[.]")
  set(CMAKE_COMPILE_WARNING_AS_ERROR ON)
endif()
# None of these reorders a sum. They let loops over floats be vectorized.
add_compile_options(-fno-math-errno -fno-trapping-math -ffp-contract=on -fopenmp-simd
  $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>)
# A library's calls of its own functions may then be inlined.
add_compile_options(-fno-semantic-interposition)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  # Every target needs more, and this has vector rounding and integer maxima.
  add_compile_options(-march=x86-64-v2)
endif()
# Unlike the newer RUNPATH, an RPATH also finds what a wheel's libraries need.
add_link_options(LINKER:--disable-new-dtags,--gc-sections,--as-needed)

if(RPTQ_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
  # Their checks keep loops from being vectorized.
  add_compile_options(-Wno-pass-failed)
  add_link_options(-fsanitize=address,undefined)
endif()

find_program(RPTQ_CCACHE ccache)
if(RPTQ_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # With these, it takes precompiled headers.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
    CCACHE_SLOPPINESS=pch_defines,time_macros CCACHE_DEPEND=1 CCACHE_INODECACHE=1 ${RPTQ_CCACHE})
  add_compile_options("$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
endif()

# Makes `target` run where the C++ library is older than the compiler's. Python
# has loaded the system's by then, so a newer one beside it would not be used.
function(rptq_link_standalone target)
  # ASan must see the C++ library's functions.
  if(RPTQ_SANITIZE)
    return()
  endif()
  target_link_options(${target} PRIVATE -static-libstdc++ $<$<CONFIG:Release>:LINKER:--strip-debug>)
  # That library calls this, which an older libgcc_s lacks.
  target_link_options(${target} PRIVATE LINKER:--undefined=__extendbfsf2 -lgcc)
  get_target_property(type ${target} TYPE)
  if(type STREQUAL "SHARED_LIBRARY")
    set(exports ${PROJECT_SOURCE_DIR}/cmake/Exports.map)
    target_link_options(${target} PRIVATE LINKER:--version-script=${exports})
    set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${exports})
  endif()
endfunction()
