//===- ControlGroupsTest.cpp - Limits on CPUs and memory ------------------===//

#include "rptq/Runtime/ControlGroups.h"
#include "TemporaryFolder.h"

#include <fstream>

using namespace rptq_runtime;

namespace {
struct ControlGroups : InTemporaryFolder {
  using Files = std::vector<std::pair<const char *, const char *>>;

  /// A root in which the process is in `groups`.
  std::filesystem::path make(const char *groups, Files files) {
    std::filesystem::remove_all(folder);
    files.emplace_back("../../../proc/self/cgroup", groups);
    for (auto [name, text] : files) {
      auto path = (folder / "sys/fs/cgroup" / name).lexically_normal();
      std::filesystem::create_directories(path.parent_path());
      std::ofstream(path) << text;
    }
    return folder;
  }
};

TEST_F(ControlGroups, CPUsFollowTheQuotaOfAnyEnclosingGroup) {
  auto count = [&](const char *groups, const Files &files) {
    return countUsableCPUs(make(groups, files));
  };
  int all = count("", {});
  if (all < 2)
    GTEST_SKIP() << "one CPU leaves nothing to take away";

  EXPECT_EQ(count("0::/a/b\n", {{"a/b/cpu.max", "max 100000"}}), all);
  EXPECT_EQ(count("0::/a/b\n", {{"a/b/cpu.max", "max 100000"},
                                {"a/cpu.max", "50000 100000"}}),
            1);
  EXPECT_EQ(count("0::/\n", {{"cpu.max", "150000 100000"}}), 2);
  EXPECT_EQ(count("0::/a\n", {{"b/cpu.max", "1 100000"}}), all);
  for (auto [quota, expected] : {std::pair("-1", all), std::pair("100000", 1)})
    EXPECT_EQ(count("5:memory:/x\n2:cpu,cpuacct:/docker/x\n",
                    {{"cpu,cpuacct/cpu.cfs_quota_us", quota},
                     {"cpu,cpuacct/cpu.cfs_period_us", "100000"}}),
              expected);
}

TEST_F(ControlGroups, MemoryIsWhatTheTightestLimitLeaves) {
  EXPECT_EQ(getMemoryBelowLimits(make("0::/a\n", {{"a/memory.max", "max"}})),
            INT64_MAX);
  EXPECT_EQ(getMemoryBelowLimits(
                make("0::/a/b\n", {{"a/b/memory.max", "900"},
                                   {"a/memory.max", "1000"},
                                   {"a/memory.stat", "anon 300\nfile 600\n"}})),
            700);
  EXPECT_EQ(getMemoryBelowLimits(
                make("5:memory:/x\n",
                     {{"memory/x/memory.limit_in_bytes", "1000"},
                      {"memory/x/memory.stat", "rss 50\ntotal_rss 100\n"}})),
            900);
}

} // namespace
