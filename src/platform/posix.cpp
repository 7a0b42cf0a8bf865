#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <ctime>

#include "platform/platform.h"

namespace ferrule::platform {
namespace {

void* allocate(void* /*context*/, size_t bytes, size_t alignment) {
  void* memory = nullptr;
  return posix_memalign(&memory, alignment, bytes) == 0 ? memory : nullptr;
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
  const auto file_size = static_cast<uint64_t>(info.st_size);
  if (offset > file_size || size > file_size - offset) {
    return status.fail(FERRULE_INVALID_FILE, "the file has ", file_size, " bytes, too few for ", size,
                       " bytes at offset ", offset);
  }
  if (size == 0) size = file_size - offset;
  if (size == 0) return true;

  const uint64_t lead = offset % static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
  void* pages =
      mmap(nullptr, lead + size, PROT_READ, MAP_PRIVATE, descriptor, static_cast<off_t>(offset - lead));
  if (pages == MAP_FAILED) return fail_with_errno(status, "map");
  pages_ = {static_cast<std::byte*>(pages), lead + size};
  bytes_ = pages_.subspan(lead);
  return true;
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

void wait_while(std::atomic<uint32_t>& word, uint32_t value) { word.wait(value); }

void wake_all(std::atomic<uint32_t>& word) { word.notify_all(); }

void yield() { sched_yield(); }

}  // namespace ferrule::platform
