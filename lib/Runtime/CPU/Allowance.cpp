//===- Allowance.cpp - The CPUs that this process may use -----------------===//

#include "Allowance.h"

#include <sched.h>

#include <algorithm>
#include <climits>
#include <fstream>
#include <thread>

namespace fs = std::filesystem;

/// In whole CPUs, rounded up. Version 2 of control groups has "QUOTA PERIOD" in
/// one file, and version 1 a file for each. No quota is "max" or -1.
static int64_t readQuota(const fs::path &group) {
  int64_t quota = 0;
  int64_t period = 0;
  std::ifstream(group / "cpu.max") >> quota >> period;
  std::ifstream(group / "cpu.cfs_quota_us") >> quota;
  std::ifstream(group / "cpu.cfs_period_us") >> period;
  return quota > 0 && period > 0 ? (quota + period - 1) / period : INT_MAX;
}

int rptq_runtime::countUsableCPUs(const fs::path &root) {
  cpu_set_t set;
  int64_t count = sched_getaffinity(0, sizeof(set), &set) == 0
                      ? CPU_COUNT(&set)
                      : std::thread::hardware_concurrency();

  // Each line is "ID:CONTROLLERS:PATH", and version 2 names no controllers.
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string id, controllers, path;
       std::getline(file, id, ':') && std::getline(file, controllers, ':') &&
       std::getline(file, path);) {
    fs::path group = root / "sys/fs/cgroup" / controllers;
    count = std::min(count, readQuota(group));
    for (const fs::path &name : fs::path(path).relative_path())
      count = std::min(count, readQuota(group /= name));
  }
  return static_cast<int>(count);
}
