//===- Memory.cpp - Large blocks of memory --------------------------------===//

#include "Memory.h"

#include "rptq/Runtime/Engine.h"
#include "rptq/Runtime/Manifest.h"

#include <sys/mman.h>

using namespace rptq_runtime;

Region::~Region() {
  if (start)
    munmap(start, size);
}

void Region::grow(int64_t bytes) {
  size_t wanted = (bytes + kHugePage - 1) / kHugePage * kHugePage;
  if (wanted <= size)
    return;
  void *mapped = start ? mremap(start, size, wanted, MREMAP_MAYMOVE)
                       : mmap(nullptr, wanted, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED)
    fail("out of memory: cannot allocate {} bytes", bytes);
  start = static_cast<char *>(mapped);
  size = wanted;
  madvise(start, size, MADV_HUGEPAGE);
}
