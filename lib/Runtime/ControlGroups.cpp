//===- ControlGroups.cpp - The CPUs and memory that this process may use --===//

#include "rptq/Runtime/ControlGroups.h"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <thread>
#include <vector>

namespace fs = std::filesystem;

/// The folders of the process's groups, and of all above them.
static std::vector<fs::path> listGroups(const fs::path &root) {
  std::vector<fs::path> groups;
  // Each line is "ID:CONTROLLERS:PATH", and version 2 names no controllers.
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string id, controllers, path;
       std::getline(file, id, ':') && std::getline(file, controllers, ':') &&
       std::getline(file, path);) {
    groups.push_back(root / "sys/fs/cgroup" / controllers);
    for (const fs::path &name : fs::path(path).relative_path())
      groups.push_back(groups.back() / name);
  }
  return groups;
}

int rptq_runtime::countUsableCPUs(const fs::path &root) {
  cpu_set_t set;
  int64_t count = sched_getaffinity(0, sizeof(set), &set) == 0
                      ? CPU_COUNT(&set)
                      : std::thread::hardware_concurrency();
  for (const fs::path &group : listGroups(root)) {
    // Version 2 has "QUOTA PERIOD" in one file, and version 1 a file for each.
    // No quota is "max" or -1.
    int64_t quota = 0;
    int64_t period = 0;
    std::ifstream(group / "cpu.max") >> quota >> period;
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
    if (quota > 0 && period > 0)
      count = std::min(count, (quota + period - 1) / period);
  }
  return static_cast<int>(count);
}

int64_t rptq_runtime::getMemoryBelowLimits(const fs::path &root) {
  int64_t least = INT64_MAX;
  for (const fs::path &group : listGroups(root)) {
    // The names are those of version 2, and then of version 1.
    int64_t limit = 0;
    std::ifstream(group / "memory.max") >> limit;
    std::ifstream(group / "memory.limit_in_bytes") >> limit;
    if (limit <= 0)
      continue;
    // Cached files count against a limit too, but give way when it is reached.
    std::ifstream usage(group / "memory.stat");
    int64_t bytes = 0;
    for (std::string name; usage >> name >> bytes;)
      if (name == "anon" || name == "total_rss")
        limit -= bytes;
    least = std::clamp<int64_t>(limit, 0, least);
  }
  return least;
}
