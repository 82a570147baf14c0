//===- Library.h - A model's machine code, loaded -------------------------===//

#ifndef RPTQ_LIB_RUNTIME_CPU_LIBRARY_H
#define RPTQ_LIB_RUNTIME_CPU_LIBRARY_H

#include <cstdio>
#include <filesystem>
#include <memory>

namespace rptq_runtime {

/// A shared library that runs from a copy in memory. Its file may thus be
/// overwritten, or lie on a file system that is mounted `noexec`.
class Library {
public:
  explicit Library(const std::filesystem::path &file);

  template <typename Function>
  Function *lookUp(const char *symbol) const {
    return reinterpret_cast<Function *>(findAddress(symbol));
  }

private:
  void *findAddress(const char *symbol) const;

  /// dlopen() knows the library by this file's descriptor, so no other may get
  /// that number while it is loaded.
  std::unique_ptr<FILE, int (*)(FILE *)> copy;
  std::unique_ptr<void, int (*)(void *)> handle;
};

} // namespace rptq_runtime

#endif // RPTQ_LIB_RUNTIME_CPU_LIBRARY_H
