#include "support/real_time.h"

#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <iterator>
#include <stdexcept>

namespace {

std::atomic<size_t> all_allocations{0};
thread_local ferrule::test::Hazards* watched = nullptr;

void note_release() {
  if (watched != nullptr) ++watched->allocations;
}

void note_allocation() {
  ++all_allocations;
  note_release();
}

template <class Function, class... Arguments>
int pass_lock_on(std::atomic<Function*>& real, const char* name, Arguments... arguments) {
  if (watched != nullptr) ++watched->locks;
  if (real == nullptr) real = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
  return real.load()(arguments...);
}

}  // namespace

// These replace the C library's functions for the whole test program, to see calls by any route.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming, bugprone-macro-parentheses)
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

#define FERRULE_WATCH_LOCK(name, Lock)         \
  int name(Lock* lock) {                       \
    static std::atomic<int (*)(Lock*)> real{}; \
    return pass_lock_on(real, #name, lock);    \
  }
FERRULE_WATCH_LOCK(pthread_mutex_lock, pthread_mutex_t)
FERRULE_WATCH_LOCK(pthread_mutex_trylock, pthread_mutex_t)
FERRULE_WATCH_LOCK(pthread_rwlock_rdlock, pthread_rwlock_t)
FERRULE_WATCH_LOCK(pthread_rwlock_wrlock, pthread_rwlock_t)
FERRULE_WATCH_LOCK(pthread_spin_lock, pthread_spinlock_t)
FERRULE_WATCH_LOCK(sem_wait, sem_t)
// The first use of a function's static variable.
FERRULE_WATCH_LOCK(__cxa_guard_acquire, long long)

#ifdef FERRULE_SANITIZED
// The address sanitizer has its own allocator, and offers hooks.
static thread_local bool is_finding_stack = false;
void __sanitizer_malloc_hook(const volatile void* /*memory*/, size_t /*bytes*/) {
  if (!is_finding_stack) note_allocation();
}
void __sanitizer_free_hook(const volatile void* /*memory*/) { note_release(); }
// It calls this as each thread starts, which for a pool's worker may be in the middle of a counted call.
int pthread_getattr_np(pthread_t thread, pthread_attr_t* attributes) noexcept {
  is_finding_stack = true;
  const auto real = reinterpret_cast<decltype(&pthread_getattr_np)>(dlsym(RTLD_NEXT, "pthread_getattr_np"));
  const int result = real(thread, attributes);
  is_finding_stack = false;
  return result;
}
// It would make these two do nothing.
int mlock(const void* memory, size_t bytes) noexcept {
  return static_cast<int>(syscall(SYS_mlock, memory, bytes));
}
int munlock(const void* memory, size_t bytes) noexcept {
  return static_cast<int>(syscall(SYS_munlock, memory, bytes));
}
// Mesa's software driver loses a few bytes of its own. The validation layer looks for Vulkan objects that are
// left.
const char* __lsan_default_suppressions() { return "leak:libvulkan_lvp.so"; }
#else
void* __libc_malloc(size_t bytes);
void* __libc_calloc(size_t count, size_t bytes);
void* __libc_realloc(void* memory, size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);
void __libc_free(void* memory);

void* malloc(size_t bytes) noexcept { return note_allocation(), __libc_malloc(bytes); }
void* calloc(size_t count, size_t bytes) noexcept { return note_allocation(), __libc_calloc(count, bytes); }
void* realloc(void* memory, size_t bytes) noexcept {
  return note_allocation(), __libc_realloc(memory, bytes);
}
void* aligned_alloc(size_t alignment, size_t bytes) noexcept {
  return note_allocation(), __libc_memalign(alignment, bytes);
}
int posix_memalign(void** memory, size_t alignment, size_t bytes) noexcept {
  *memory = aligned_alloc(alignment, bytes);
  return *memory != nullptr ? 0 : ENOMEM;
}
void free(void* memory) noexcept {
  if (memory != nullptr) note_release();
  __libc_free(memory);
}
#endif
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming, bugprone-macro-parentheses)

namespace ferrule::test {
namespace {

struct Watch {
  const std::function<void()>& body;
  Hazards hazards;
  long page_faults = 0;
  bool is_filtered = false;
};

/// For this thread alone. It leaves the calls that the watch itself needs.
bool trap_system_calls() {
  sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rt_sigreturn, 3, 0),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit, 2, 0),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getrusage, 1, 0),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog filter{std::size(rules), rules};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}

long page_faults_so_far() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_minflt + usage.ru_majflt;
}

/// As an audio thread's has been, long before a model runs on it.
[[gnu::noinline]] void touch_stack() {
  volatile char stack[1 << 17];
  for (volatile char& byte : stack) byte = 0;
}

void* run_watched(void* argument) {
  Watch& watch = *static_cast<Watch*>(argument);
  touch_stack();
  // A thread's first allocation sets up its heap, with system calls that must not fail.
  void* volatile first = std::malloc(1);
  std::free(first);
  watch.is_filtered = kIsEmulated || trap_system_calls();
  if (!watch.is_filtered) return nullptr;
  const long faults = page_faults_so_far();
  watched = &watch.hazards;
  watch.body();
  watched = nullptr;
  watch.page_faults = page_faults_so_far() - faults;
  // The usual way out makes system calls.
  syscall(SYS_exit, 0);
  return nullptr;
}

}  // namespace

Hazards count_hazards(const std::function<void()>& body, long* page_faults) {
  std::signal(SIGSYS, [](int) {
    if (watched != nullptr) ++watched->system_calls;
  });
  Watch watch{body};
  pthread_t thread{};
  // Its abrupt end leaves thread-local data behind, which a later thread must not inherit with the stack.
  constexpr size_t kStackBytes = 2 << 20;
  pthread_attr_t own_stack;
  pthread_attr_init(&own_stack);
  pthread_attr_setstack(
      &own_stack, mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
      kStackBytes);
  if (pthread_create(&thread, &own_stack, run_watched, &watch) != 0 || pthread_join(thread, nullptr) != 0 ||
      !watch.is_filtered)
    throw std::runtime_error("cannot watch a thread's system calls: this system has no seccomp");
  if (page_faults != nullptr) *page_faults = watch.page_faults;
  return watch.hazards;
}

size_t heap_allocations() { return all_allocations; }

}  // namespace ferrule::test
