#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <string>

#include "base/checked.h"
#include "platform/platform.h"
#include "platform/posix/control_groups.h"

namespace ferrule::test {
namespace {

/// For a process in the control group /a/b, with these files in /sys/fs/cgroup.
int64_t quota_with(const std::map<std::string, std::string>& files,
                   int64_t (*quota)(const char*) = platform::cpu_quota) {
  const auto root = std::filesystem::path(::testing::TempDir()) / ("cgroup" + std::to_string(getpid()));
  const auto write = [&](const std::string& name, const std::string& text) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  };
  write("proc/self/cgroup", "0::/a/b\n");
  for (const auto& [name, text] : files) write("sys/fs/cgroup/" + name, text);
  const int64_t found = quota(root.c_str());
  std::filesystem::remove_all(root);
  return found;
}

TEST(CpuQuota, IsTheLeastOfAGroupAndThoseAboveItRoundedUp) {
  EXPECT_EQ(quota_with({{"cpu.max", "250000 100000"}}), 3);
  EXPECT_EQ(
      quota_with(
          {{"a/cpu.max", "200000 100000"}, {"a/b/cpu.max", "400000 100000"}, {"c/cpu.max", "1 100000"}}),
      2);
  EXPECT_EQ(quota_with({{"cpu/cpu.cfs_quota_us", "50000"}, {"cpu/cpu.cfs_period_us", "100000"}}), 1);
}

TEST(MemoryQuota, IsTheLeastOfAGroupAndThoseAboveIt) {
  EXPECT_EQ(quota_with({{"a/memory.max", "5000"}, {"a/b/memory.max", "max"}}, platform::memory_quota), 5000);
  EXPECT_EQ(quota_with({{"memory/memory.limit_in_bytes", "7000"}}, platform::memory_quota), 7000);
  EXPECT_EQ(quota_with({}, platform::memory_quota), kInt64Max);
}

TEST(CpuQuota, IsUnboundedWhereNoFileSetsOne) {
  EXPECT_EQ(quota_with({}), kInt64Max);
  EXPECT_EQ(quota_with({{"cpu.max", "max 100000"}}), kInt64Max);
  EXPECT_EQ(quota_with({{"cpu/cpu.cfs_quota_us", "-1"}, {"cpu/cpu.cfs_period_us", "100000"}}), kInt64Max);
}

}  // namespace
}  // namespace ferrule::test
