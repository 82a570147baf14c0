//===- Resources.cpp - What this machine has free -------------------------===//

#include "rptq/Support/Resources.h"

#include <sys/resource.h>

#include <algorithm>
#include <fstream>
#include <limits>

static constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();

/// The number after `label` in a file, or at its start if `label` is empty.
static int64_t readNumber(const char *path, const std::string &label,
                          int64_t unit) {
  std::ifstream file(path);
  for (std::string word; word != label && file >> word;) {
  }
  int64_t number = 0;
  return file >> number ? number * unit : kUnlimited;
}

int64_t mlir::rptq::getAvailableMemory() {
  rlimit data = {};
  getrlimit(RLIMIT_DATA, &data);
  return std::min(
      {readNumber("/proc/meminfo", "MemAvailable:", 1024),
       readNumber("/sys/fs/cgroup/memory.max", "", 1),
       static_cast<int64_t>(std::min<rlim_t>(data.rlim_cur, kUnlimited))});
}
