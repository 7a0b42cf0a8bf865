// What the system says of its cores and its memory.
#include <fcntl.h>
#include <sched.h>
#include <unistd.h>
#if defined(__linux__) && defined(__aarch64__)
#include <sys/auxv.h>
#endif

#include <algorithm>
#include <atomic>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "base/checked.h"
#include "platform/platform.h"
#include "platform/posix/control_groups.h"

namespace ferrule::platform {
namespace {

/// The start of a file, or nothing if it cannot be read.
struct SmallFile {
  char text[PATH_MAX] = {};

  template <class... Parts>
  explicit SmallFile(const char* pattern, Parts... parts) {
    char path[2 * PATH_MAX];
    if (std::snprintf(path, sizeof(path), pattern, parts...) >= static_cast<int>(sizeof(path))) return;
    const int descriptor = ::open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return;
    if (read(descriptor, text, sizeof(text) - 1) < 0) text[0] = '\0';
    close(descriptor);
  }

  /// 0 where there is no such number.
  int64_t number(int index = 0) {
    char* rest = text;
    int64_t value = 0;
    for (int i = 0; i <= index; ++i) value = std::strtoll(rest, &rest, 10);
    return value;
  }
};

int64_t cores_in_quota(int64_t quota, int64_t period) {
  return quota > 0 && period > 0 ? ceil_div(quota, period) : kInt64Max;
}

int64_t cores_in_affinity() {
#ifdef CPU_COUNT
  if (cpu_set_t set; sched_getaffinity(0, sizeof(set), &set) == 0) return CPU_COUNT(&set);
#endif
  return std::max<int64_t>(sysconf(_SC_NPROCESSORS_ONLN), 1);
}

/// The least that `allowed` finds in the file `name` of the process's control group and of those above it.
int64_t least_in_groups(const char* root, const char* name, int64_t (*allowed)(SmallFile& file)) {
  int64_t least = kInt64Max;
  SmallFile groups("%s/proc/self/cgroup", root);
  char* line = std::strstr(groups.text, "0::/");
  char* group = line != nullptr ? line + std::strlen("0::") : std::strchr(groups.text, '\0');
  for (char* end = group + std::strcspn(group, "\n"); end != nullptr; end = std::strrchr(group, '/')) {
    *end = '\0';
    SmallFile file("%s/sys/fs/cgroup%s/%s", root, group, name);
    least = std::min(least, allowed(file));
  }
  return least;
}

int64_t bytes_in_quota(SmallFile& file) { return file.number() > 0 ? file.number() : kInt64Max; }

}  // namespace

// Each reads the files of both versions of control groups.

int64_t cpu_quota(const char* root) {
  const auto cores = [](SmallFile& file) { return cores_in_quota(file.number(0), file.number(1)); };
  return std::min(cores_in_quota(SmallFile("%s/sys/fs/cgroup/cpu/cpu.cfs_quota_us", root).number(),
                                 SmallFile("%s/sys/fs/cgroup/cpu/cpu.cfs_period_us", root).number()),
                  least_in_groups(root, "cpu.max", cores));
}

int64_t memory_quota(const char* root) {
  SmallFile first_version("%s/sys/fs/cgroup/memory/memory.limit_in_bytes", root);
  return std::min(bytes_in_quota(first_version), least_in_groups(root, "memory.max", bytes_in_quota));
}

uint64_t memory_bytes() {
  // Every load asks, and a compile loads a program for each constant that it computes.
  static constinit std::atomic<uint64_t> known{0};
  if (known.load(std::memory_order_relaxed) == 0) {
    const int64_t pages = sysconf(_SC_PHYS_PAGES);
    const int64_t machine = pages > 0 ? saturating_mul(pages, sysconf(_SC_PAGESIZE)) : kInt64Max;
    known.store(static_cast<uint64_t>(std::min(machine, memory_quota(""))), std::memory_order_relaxed);
  }
  return known.load(std::memory_order_relaxed);
}

size_t usable_cores() { return static_cast<size_t>(std::min(cores_in_affinity(), cpu_quota(""))); }

int64_t cache_bytes(int level) {
#ifdef _SC_LEVEL2_CACHE_SIZE
  if (const long bytes = sysconf(level == 1 ? _SC_LEVEL1_DCACHE_SIZE : _SC_LEVEL2_CACHE_SIZE); bytes > 0)
    return bytes;
#endif
  // Index 1 is the cache of instructions, and sizes are in KiB.
  return saturating_mul(SmallFile("/sys/devices/system/cpu/cpu0/cache/index%d/size", 2 * level - 2).number(),
                        1024);
}

bool has_neon_dot_products() {
#if defined(__ARM_FEATURE_DOTPROD)
  return true;
#elif defined(HWCAP_ASIMDDP)
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

}  // namespace ferrule::platform
