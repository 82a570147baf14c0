//===- Library.cpp - A model's machine code, loaded -----------------------===//

#include "Library.h"

#include "../Artifact.h"
#include "rptq/Runtime/Errors.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include <cstring>

using namespace rptq_runtime;

Library::Library(const std::filesystem::path &file)
    : copy(fdopen(memfd_create("rptq-kernels", MFD_CLOEXEC), "w"), fclose),
      handle(nullptr, dlclose) {
  std::string bytes = readWholeFile(file);
  if (!copy ||
      fwrite(bytes.data(), 1, bytes.size(), copy.get()) != bytes.size() ||
      fflush(copy.get()) != 0)
    fail("cannot copy {} to memory: {}", file.string(), std::strerror(errno));
  std::string path = std::format("/proc/self/fd/{}", fileno(copy.get()));
  handle.reset(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL));
  if (!handle)
    fail("cannot load {}: {}", file.string(), dlerror());
}

void *Library::findAddress(const char *symbol) const {
  void *address = dlsym(handle.get(), symbol);
  if (!address)
    fail("the model's code has no function '{}'", symbol);
  return address;
}
