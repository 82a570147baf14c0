//===- Recycling.cpp - Reuse the memory of large matrices -----------------===//

#include "rptq/Support/Recycling.h"

#include "llvm/Support/Compiler.h"

#include <sys/mman.h>

#include <algorithm>
#include <list>
#include <mutex>
#include <new>

using namespace mlir;
using namespace mlir::rptq;

/// `malloc` reuses smaller blocks itself, and ASan must see every one.
static bool isLarge(size_t bytes) {
  return !LLVM_ADDRESS_SANITIZER_BUILD && bytes >= size_t{1} << 20;
}

namespace {
struct Pool {
  struct Block {
    void *start;
    size_t bytes;
  };

  /// Gives back the oldest spare blocks, until all that is held fits `limit`.
  void trim(size_t limit) {
    for (; !spare.empty() && heldBytes > limit; spare.pop_back()) {
      munmap(spare.back().start, spare.back().bytes);
      heldBytes -= spare.back().bytes;
    }
  }

  std::mutex mutex;
  int scopes = 0;
  /// The latest comes first, since it may still be in a cache.
  std::list<Block> spare;
  size_t usedBytes = 0;
  size_t mostUsedBytes = 0;
  /// Used and spare.
  size_t heldBytes = 0;
};
} // namespace

static Pool &getPool() {
  // It is never destroyed, since a matrix may be freed during exit.
  static Pool &pool = *new Pool;
  return pool;
}

RecyclingScope::RecyclingScope() {
  Pool &pool = getPool();
  std::scoped_lock lock(pool.mutex);
  if (pool.scopes++ == 0)
    pool.mostUsedBytes = 0;
}

RecyclingScope::~RecyclingScope() {
  Pool &pool = getPool();
  std::scoped_lock lock(pool.mutex);
  if (--pool.scopes == 0)
    pool.trim(0);
}

void *rptq::allocateRecycled(size_t bytes) {
  if (!isLarge(bytes))
    return ::operator new(bytes);
  Pool &pool = getPool();
  std::scoped_lock lock(pool.mutex);
  void *start = nullptr;
  auto found = std::ranges::find(pool.spare, bytes, &Pool::Block::bytes);
  if (found != pool.spare.end()) {
    start = found->start;
    pool.spare.erase(found);
  } else {
    pool.trim(std::max(pool.mostUsedBytes, bytes) - bytes);
    start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
      throw std::bad_alloc();
    madvise(start, bytes, MADV_HUGEPAGE);
    pool.heldBytes += bytes;
  }
  pool.usedBytes += bytes;
  pool.mostUsedBytes = std::max(pool.mostUsedBytes, pool.usedBytes);
  return start;
}

void rptq::freeRecycled(void *block, size_t bytes) {
  if (!isLarge(bytes))
    return ::operator delete(block);
  Pool &pool = getPool();
  std::scoped_lock lock(pool.mutex);
  pool.usedBytes -= bytes;
  pool.spare.push_front({block, bytes});
  if (pool.scopes == 0)
    pool.trim(0);
}
