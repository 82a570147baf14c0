# RPTQStaticLLVM links only what is used of MLIR, lld and LLVM. That is a third of
# their shared libraries, and it shares the one libstdc++ of what it is linked into.

find_package(ZLIB REQUIRED)
add_library(RPTQStaticLLVM INTERFACE)

# Debian's CMake targets of these archives would bring in the shared LLVM.
file(GLOB archives
  ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/liblld*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
# lld takes archives in any order.
target_link_options(RPTQStaticLLVM INTERFACE -fuse-ld=lld -B${LLVM_TOOLS_BINARY_DIR})

# lld starts every back end and names Polly, for link-time optimization, which
# kernels do not use. Empty functions keep those out.
set(unused ${LLVM_TARGETS_TO_BUILD})
list(REMOVE_ITEM unused AArch64 NVPTX X86)
set(code "void _Z18getPollyPluginInfov() { __builtin_trap(); }\n")
foreach(target IN LISTS unused)
  foreach(part TargetInfo Target TargetMC AsmPrinter AsmParser)
    string(APPEND code "void LLVMInitialize${target}${part}() {}\n")
  endforeach()
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/UnusedBackEnds.c CONTENT "${code}")
add_library(RPTQUnusedBackEnds OBJECT ${PROJECT_BINARY_DIR}/UnusedBackEnds.c)
target_link_libraries(RPTQStaticLLVM INTERFACE
  $<TARGET_OBJECTS:RPTQUnusedBackEnds> ${archives} ZLIB::ZLIB zstd::libzstd_shared)
