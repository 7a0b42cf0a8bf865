// A machine with no heap, files, threads or clock.
#include "platform/platform.h"

namespace ferrule::platform {
namespace {

constexpr Allocator kNoAllocator{};

}  // namespace

const Allocator& default_allocator() { return kNoAllocator; }

const char* environment_variable(const char* /*name*/) { return nullptr; }

uint64_t now_ns() { return 0; }

size_t usable_cores() { return 1; }

uint64_t memory_bytes() { return UINT64_MAX; }

int64_t cache_bytes(int /*level*/) { return 0; }

bool has_neon_dot_products() { return false; }

size_t page_bytes() { return kAlignment; }

bool lock_pages(std::span<const std::byte> /*bytes*/) { return true; }

void unlock_pages(std::span<const std::byte> /*bytes*/) {}

void visit_own_image(void (* /*visit*/)(void*, std::span<const std::byte>), void* /*context*/) {}

Mapping::~Mapping() = default;

bool Mapping::open(const char* /*path*/, Status& status) { return open(-1, 0, 0, status); }

bool Mapping::open(int /*descriptor*/, uint64_t /*offset*/, uint64_t /*size*/, Status& status) {
  return status.fail(FERRULE_UNSUPPORTED, "this platform has no files: load the program from memory");
}

void Mapping::drop_pages() const {}

bool Thread::start(void (* /*body*/)(void*), void* /*argument*/, Status& status) {
  return status.fail(FERRULE_UNSUPPORTED, "this platform has no threads");
}

void Thread::join() {}

uintptr_t this_thread() { return 0; }

void wait_while(std::atomic<uint32_t>& /*word*/, uint32_t /*value*/) {}

void wake_all(std::atomic<uint32_t>& /*word*/) {}

void yield() {}

}  // namespace ferrule::platform
