//===- Options.cpp - The sanitizers' settings -----------------------------===//

/// LLVM's allocators poison memory in code that is inlined here, and unpoison
/// it in its libraries, which were built without that.
extern "C" const char *__asan_default_options() { // NOLINT: ASan names this.
  return "allow_user_poisoning=0:detect_container_overflow=0";
}
