//===- Resources.cpp - What this machine has free -------------------------===//

#include "rptq/Support/Resources.h"

#include "rptq/Runtime/ControlGroups.h"

#include <sys/resource.h>

#include <algorithm>
#include <fstream>

/// What the kernel can give without swapping, if it says.
static int64_t readMemAvailable() {
  std::ifstream file("/proc/meminfo");
  for (std::string word; word != "MemAvailable:" && file >> word;) {
  }
  int64_t kibibytes = 0;
  return file >> kibibytes ? kibibytes * 1024 : INT64_MAX;
}

int64_t mlir::rptq::getAvailableMemory() {
  rlimit data = {};
  getrlimit(RLIMIT_DATA, &data);
  return std::min(
      {readMemAvailable(), rptq_runtime::getMemoryBelowLimits(),
       static_cast<int64_t>(std::min<rlim_t>(data.rlim_cur, INT64_MAX))});
}
