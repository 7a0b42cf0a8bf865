#include <io.h>
#include <malloc.h>
#include <process.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>

#include "platform/platform.h"
#include "platform/windows/windows_api.h"

namespace ferrule::platform {
namespace {

void* allocate(void* /*context*/, size_t bytes, size_t alignment) {
  return _aligned_malloc(bytes, alignment);
}

void release(void* /*context*/, void* memory, size_t /*bytes*/) { _aligned_free(memory); }

constexpr Allocator kDefaultAllocator{allocate, release, nullptr};

SYSTEM_INFO system_info() {
  SYSTEM_INFO info;
  GetSystemInfo(&info);
  return info;
}

bool fail_with_last_error(Status& status, const char* action) {
  const DWORD error = GetLastError();
  status.fail(FERRULE_IO_ERROR, "cannot ", action, " the file: ");
  return add_system_error(status, error);
}

/// Paths are UTF-8, whatever the process's code page.
bool widen(const char* path, Array<wchar_t>& wide, Status& status) {
  const int length = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, nullptr, 0);
  if (length == 0) return status.fail(FERRULE_INVALID_ARGUMENT, "the file's name is not UTF-8");
  return wide.allocate(kDefaultAllocator, static_cast<size_t>(length), status) &&
         MultiByteToWideChar(CP_UTF8, 0, path, -1, wide.data(), length) == length;
}

/// `pages` begin `lead` bytes before the offset.
bool map(HANDLE file, uint64_t offset, uint64_t size, std::span<std::byte>& pages, size_t& lead,
         Status& status) {
  if (GetFileType(file) != FILE_TYPE_DISK) return status.fail(FERRULE_IO_ERROR, "this is not a regular file");
  BY_HANDLE_FILE_INFORMATION info;
  if (GetFileInformationByHandle(file, &info) == 0) return fail_with_last_error(status, "read");
  if ((info.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0)
    return status.fail(FERRULE_IO_ERROR, "this is a folder, not a file");
  if (!Mapping::fit(uint64_t{info.nFileSizeHigh} << 32 | info.nFileSizeLow, offset, size, status))
    return false;
  if (size == 0) return true;

  lead = static_cast<size_t>(offset % system_info().dwAllocationGranularity);
  const uint64_t start = offset - lead;
  HANDLE section = CreateFileMappingW(file, nullptr, PAGE_READONLY, 0, 0, nullptr);
  if (section == nullptr) return fail_with_last_error(status, "map");
  void* view = MapViewOfFile(section, FILE_MAP_READ, static_cast<DWORD>(start >> 32),
                             static_cast<DWORD>(start), static_cast<size_t>(lead + size));
  if (view == nullptr) fail_with_last_error(status, "map");
  CloseHandle(section);
  if (view != nullptr) pages = {static_cast<std::byte*>(view), static_cast<size_t>(lead + size)};
  return view != nullptr;
}

}  // namespace

bool add_system_error(Status& status, DWORD error) {
  wchar_t wide[256];
  char text[3 * std::size(wide)];
  DWORD length = FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS, nullptr, error, 0,
                                wide, static_cast<DWORD>(std::size(wide)), nullptr);
  while (length > 0 && (wide[length - 1] <= L' ' || wide[length - 1] == L'.')) --length;
  const int bytes =
      WideCharToMultiByte(CP_UTF8, 0, wide, static_cast<int>(length), text, sizeof(text), nullptr, nullptr);
  if (bytes == 0) return status.add("error ", error);
  return status.add(Printable{{text, static_cast<size_t>(bytes)}});
}

const Allocator& default_allocator() { return kDefaultAllocator; }

const char* environment_variable(const char* name) { return std::getenv(name); }

uint64_t now_ns() {
  LARGE_INTEGER ticks;
  LARGE_INTEGER rate;
  QueryPerformanceCounter(&ticks);
  QueryPerformanceFrequency(&rate);
  const auto count = static_cast<uint64_t>(ticks.QuadPart);
  const auto per_second = static_cast<uint64_t>(rate.QuadPart);
  return count / per_second * 1'000'000'000 + count % per_second * 1'000'000'000 / per_second;
}

size_t usable_cores() {
  DWORD_PTR own = 0;
  DWORD_PTR all = 0;
  // The mask is empty for a process that spans several groups of processors.
  if (GetProcessAffinityMask(GetCurrentProcess(), &own, &all) != 0 && own != 0)
    return static_cast<size_t>(std::popcount(own));
  return std::max<size_t>(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS), 1);
}

uint64_t memory_bytes() {
  MEMORYSTATUSEX memory{sizeof(memory)};
  return GlobalMemoryStatusEx(&memory) != 0 ? memory.ullTotalPhys : UINT64_MAX;
}

int64_t cache_bytes(int level) {
  DWORD bytes = 0;
  GetLogicalProcessorInformation(nullptr, &bytes);
  Array<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> parts;
  Status ignored;
  if (!parts.allocate(kDefaultAllocator, bytes / sizeof(parts[0]), ignored) ||
      GetLogicalProcessorInformation(parts.data(), &bytes) == 0)
    return 0;
  for (const SYSTEM_LOGICAL_PROCESSOR_INFORMATION& part : parts) {
    if (part.Relationship == RelationCache && part.Cache.Level == level &&
        part.Cache.Type != CacheInstruction)
      return part.Cache.Size;
  }
  return 0;
}

bool has_neon_dot_products() {
  // PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE, which older headers lack.
  constexpr DWORD kDotProducts = 43;
  return IsProcessorFeaturePresent(kDotProducts) != 0;
}

size_t page_bytes() { return system_info().dwPageSize; }

bool lock_pages(std::span<const std::byte> bytes) {
  return bytes.empty() || VirtualLock(const_cast<std::byte*>(bytes.data()), bytes.size()) != 0;
}

void unlock_pages(std::span<const std::byte> bytes) {
  VirtualUnlock(const_cast<std::byte*>(bytes.data()), bytes.size());
}

void visit_own_image(void (*visit)(void*, std::span<const std::byte>), void* context) {
  MEMORY_BASIC_INFORMATION part;
  if (VirtualQuery(&kDefaultAllocator, &part, sizeof(part)) == 0) return;
  const void* const image = part.AllocationBase;
  for (const auto* next = static_cast<const std::byte*>(image);
       VirtualQuery(next, &part, sizeof(part)) != 0 && part.AllocationBase == image;
       next += part.RegionSize) {
    if (part.State == MEM_COMMIT && (part.Protect & (PAGE_NOACCESS | PAGE_EXECUTE | PAGE_GUARD)) == 0)
      visit(context, {next, part.RegionSize});
  }
}

Mapping::~Mapping() {
  if (!pages_.empty()) UnmapViewOfFile(pages_.data());
}

bool Mapping::open(const char* path, Status& status) {
  Array<wchar_t> wide;
  if (!widen(path, wide, status)) return false;
  // The last flag lets a folder open, so that it can be refused as one.
  HANDLE file = CreateFileW(wide.data(), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE, nullptr,
                            OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, nullptr);
  if (file == INVALID_HANDLE_VALUE) return fail_with_last_error(status, "open");
  size_t lead = 0;
  const bool mapped = map(file, 0, 0, pages_, lead, status);
  CloseHandle(file);
  bytes_ = pages_;
  return mapped;
}

bool Mapping::open(int descriptor, uint64_t offset, uint64_t size, Status& status) {
  const intptr_t file = descriptor >= 0 ? _get_osfhandle(descriptor) : -1;
  if (file == -1) return status.fail(FERRULE_IO_ERROR, "cannot read the file: its descriptor is not open");
  size_t lead = 0;
  if (!map(reinterpret_cast<HANDLE>(file), offset, size, pages_, lead, status)) return false;
  bytes_ = pages_.subspan(lead);
  return true;
}

// Unlocking pages that are not locked takes them out of the working set.
void Mapping::drop_pages() const { unlock_pages(pages_); }

bool Thread::start(void (*body)(void*), void* argument, Status& status) {
  body_ = body;
  argument_ = argument;
  const auto enter = [](void* self) -> unsigned {
    static_cast<Thread*>(self)->body_(static_cast<Thread*>(self)->argument_);
    return 0;
  };
  const uintptr_t thread = _beginthreadex(nullptr, 0, enter, this, 0, nullptr);
  if (thread == 0) {
    body_ = nullptr;
    const DWORD error = GetLastError();
    status.fail(FERRULE_OUT_OF_MEMORY, "cannot start a thread: ");
    return add_system_error(status, error);
  }
  std::memcpy(handle_, &thread, sizeof(thread));
  return true;
}

void Thread::join() {
  if (body_ == nullptr) return;
  HANDLE thread = nullptr;
  std::memcpy(&thread, handle_, sizeof(thread));
  WaitForSingleObject(thread, INFINITE);
  CloseHandle(thread);
  body_ = nullptr;
}

uintptr_t this_thread() { return GetCurrentThreadId(); }

void wait_while(std::atomic<uint32_t>& word, uint32_t value) {
  WaitOnAddress(&word, &value, sizeof(value), INFINITE);
}

void wake_all(std::atomic<uint32_t>& word) { WakeByAddressAll(&word); }

void yield() { SwitchToThread(); }

}  // namespace ferrule::platform
