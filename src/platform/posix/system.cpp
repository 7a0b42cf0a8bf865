#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#if __has_include(<link.h>)
#include <link.h>
#endif
#ifdef __linux__
#include <linux/futex.h>
#include <sys/syscall.h>
#endif

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <ctime>

#include "platform/platform.h"

namespace ferrule::platform {
namespace {

void* allocate(void* /*context*/, size_t bytes, size_t alignment) {
  void* memory = nullptr;
  // Weights and large arenas are read in streams, which small pages interrupt.
  constexpr size_t kHugePage = 2 << 20;
  const bool is_huge = bytes >= kHugePage;
  if (posix_memalign(&memory, is_huge ? std::max(alignment, kHugePage) : alignment, bytes) != 0)
    return nullptr;
#ifdef MADV_HUGEPAGE
  if (is_huge) madvise(memory, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
  return memory;
}

void release(void* /*context*/, void* memory, size_t /*bytes*/) { std::free(memory); }

constexpr Allocator kDefaultAllocator{allocate, release, nullptr};

bool fail_with_errno(Status& status, const char* action) {
  return status.fail(FERRULE_IO_ERROR, "cannot ", action, " the file: ", Printable{std::strerror(errno)});
}

}  // namespace

const Allocator& default_allocator() { return kDefaultAllocator; }

const char* environment_variable(const char* name) { return std::getenv(name); }

uint64_t now_ns() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + static_cast<uint64_t>(time.tv_nsec);
}

size_t page_bytes() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

bool lock_pages(std::span<const std::byte> bytes) { return mlock(bytes.data(), bytes.size()) == 0; }

void unlock_pages(std::span<const std::byte> bytes) { munlock(bytes.data(), bytes.size()); }

void visit_own_image([[maybe_unused]] void (*visit)(void*, std::span<const std::byte>),
                     [[maybe_unused]] void* context) {
#if __has_include(<link.h>)
  std::pair visitor(visit, context);
  const auto search = [](dl_phdr_info* image, size_t /*size*/, void* argument) {
    const auto& [call, call_context] = *static_cast<decltype(visitor)*>(argument);
    const std::span parts(image->dlpi_phdr, image->dlpi_phnum);
    const auto is_ours = [&](const auto& part) {
      const auto offset = reinterpret_cast<uintptr_t>(&kDefaultAllocator) - image->dlpi_addr;
      return part.p_type == PT_LOAD && offset - part.p_vaddr < part.p_memsz;
    };
    if (std::none_of(parts.begin(), parts.end(), is_ours)) return 0;
    for (const auto& part : parts) {
      if (part.p_type != PT_LOAD || (part.p_flags & PF_R) == 0) continue;
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers.
      call(call_context,
           {reinterpret_cast<const std::byte*>(image->dlpi_addr + part.p_vaddr), part.p_filesz});
    }
    return 1;
  };
  dl_iterate_phdr(search, &visitor);
#endif
}

Mapping::~Mapping() {
  if (!pages_.empty()) munmap(pages_.data(), pages_.size());
}

bool Mapping::open(const char* path, Status& status) {
  // Without O_NONBLOCK, opening a pipe would hang before it could be refused.
  const int descriptor = ::open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return fail_with_errno(status, "open");
  const bool mapped = open(descriptor, 0, 0, status);
  close(descriptor);
  return mapped;
}

bool Mapping::open(int descriptor, uint64_t offset, uint64_t size, Status& status) {
  struct stat info {};
  if (fstat(descriptor, &info) != 0) return fail_with_errno(status, "read");
  if (S_ISDIR(info.st_mode)) return status.fail(FERRULE_IO_ERROR, "this is a folder, not a file");
  if (!S_ISREG(info.st_mode)) return status.fail(FERRULE_IO_ERROR, "this is not a regular file");
  if (!fit(static_cast<uint64_t>(info.st_size), offset, size, status)) return false;
  if (size == 0) return true;

  const uint64_t lead = offset % page_bytes();
  void* pages =
      mmap(nullptr, lead + size, PROT_READ, MAP_PRIVATE, descriptor, static_cast<off_t>(offset - lead));
  if (pages == MAP_FAILED) return fail_with_errno(status, "map");
  pages_ = {static_cast<std::byte*>(pages), lead + size};
  bytes_ = pages_.subspan(lead);
  return true;
}

void Mapping::drop_pages() const {
  if (!pages_.empty()) madvise(pages_.data(), pages_.size(), MADV_DONTNEED);
}

bool Thread::start(void (*body)(void*), void* argument, Status& status) {
  static_assert(sizeof(pthread_t) <= sizeof(handle_));
  body_ = body;
  argument_ = argument;
  const auto enter = [](void* self) -> void* {
    static_cast<Thread*>(self)->body_(static_cast<Thread*>(self)->argument_);
    return nullptr;
  };
  pthread_t thread{};
  if (const int error = pthread_create(&thread, nullptr, enter, this); error != 0) {
    body_ = nullptr;
    return status.fail(FERRULE_OUT_OF_MEMORY, "cannot start a thread: ", Printable{std::strerror(error)});
  }
  std::memcpy(handle_, &thread, sizeof(thread));
  return true;
}

void Thread::join() {
  if (body_ == nullptr) return;
  pthread_t thread{};
  std::memcpy(&thread, handle_, sizeof(thread));
  pthread_join(thread, nullptr);
  body_ = nullptr;
}

uintptr_t this_thread() { return reinterpret_cast<uintptr_t>(&errno); }

#ifdef __linux__
// libstdc++'s atomic waits share a table across the process, which keeps a plug-in from being unloaded.
void wait_while(std::atomic<uint32_t>& word, uint32_t value) {
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, nullptr);
}

void wake_all(std::atomic<uint32_t>& word) { syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, INT_MAX); }
#else
void wait_while(std::atomic<uint32_t>& word, uint32_t value) { word.wait(value); }

void wake_all(std::atomic<uint32_t>& word) { word.notify_all(); }
#endif

void yield() { sched_yield(); }

}  // namespace ferrule::platform
