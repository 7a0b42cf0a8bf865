#include "platform/replacement.h"

#include <algorithm>
#include <string>
#include <system_error>
#include <utility>

#include "platform/windows/windows_api.h"

namespace ferrule::platform {
namespace {

[[noreturn]] void throw_last_error() {
  throw std::system_error(static_cast<int>(GetLastError()), std::system_category());
}

HANDLE as_handle(intptr_t handle) { return reinterpret_cast<HANDLE>(handle); }

}  // namespace

std::filesystem::path temporary_name(int attempt) {
  return ".ferrule-" + std::to_string(GetCurrentProcessId()) + "-" + std::to_string(attempt) + ".tmp";
}

void Replacement::open(const std::filesystem::path& path) {
  std::error_code error;
  target_ = std::filesystem::weakly_canonical(path, error);
  if (error) target_ = path;
  for (int attempt = 0; handle_ == -1; ++attempt) {
    const std::filesystem::path name = target_.parent_path() / temporary_name(attempt);
    handle_ = reinterpret_cast<intptr_t>(
        CreateFileW(name.c_str(), GENERIC_WRITE, 0, nullptr, CREATE_NEW, FILE_ATTRIBUTE_NORMAL, nullptr));
    if (handle_ == -1 && GetLastError() != ERROR_FILE_EXISTS) throw_last_error();
    if (handle_ != -1) temporary_ = name;
  }
}

Replacement::~Replacement() {
  if (handle_ != -1) CloseHandle(as_handle(handle_));
  if (!temporary_.empty()) DeleteFileW(temporary_.c_str());
}

void Replacement::append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const auto asked = static_cast<DWORD>(std::min<size_t>(bytes.size(), size_t{1} << 30));
    DWORD written = 0;
    if (WriteFile(as_handle(handle_), bytes.data(), asked, &written, nullptr) == 0) throw_last_error();
    bytes = bytes.subspan(written);
  }
}

void Replacement::seek(uint64_t offset) {
  LARGE_INTEGER place;
  place.QuadPart = static_cast<LONGLONG>(offset);
  if (SetFilePointerEx(as_handle(handle_), place, nullptr, FILE_BEGIN) == 0) throw_last_error();
}

void Replacement::commit() {
  if (FlushFileBuffers(as_handle(handle_)) == 0 || CloseHandle(as_handle(std::exchange(handle_, -1))) == 0 ||
      MoveFileExW(temporary_.c_str(), target_.c_str(), MOVEFILE_REPLACE_EXISTING) == 0)
    throw_last_error();
  temporary_.clear();
}

}  // namespace ferrule::platform
