// What the system says of its cores.
#include <fcntl.h>
#include <sched.h>
#include <unistd.h>
#if defined(__linux__) && defined(__aarch64__)
#include <sys/auxv.h>
#endif

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "base/checked.h"
#include "platform/platform.h"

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

}  // namespace

/// The least of the process's control group and those above it, in either version's files.
int64_t cpu_quota(const char* root) {
  int64_t cores = cores_in_quota(SmallFile("%s/sys/fs/cgroup/cpu/cpu.cfs_quota_us", root).number(),
                                 SmallFile("%s/sys/fs/cgroup/cpu/cpu.cfs_period_us", root).number());
  SmallFile groups("%s/proc/self/cgroup", root);
  char* line = std::strstr(groups.text, "0::/");
  char* group = line != nullptr ? line + std::strlen("0::") : std::strchr(groups.text, '\0');
  for (char* end = group + std::strcspn(group, "\n"); end != nullptr; end = std::strrchr(group, '/')) {
    *end = '\0';
    SmallFile limit("%s/sys/fs/cgroup%s/cpu.max", root, group);
    cores = std::min(cores, cores_in_quota(limit.number(0), limit.number(1)));
  }
  return cores;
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
