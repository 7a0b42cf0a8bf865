// What the compiler asks of an operating system, beyond platform.h. Only posix/ gives it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>

namespace ferrule::platform {

/// A file that takes its place whole or not at all: it is written beside it, and renamed by commit(). A
/// device or a pipe is written directly. Each function throws std::system_error.
class Replacement {
 public:
  Replacement() = default;
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement();

  void open(const std::filesystem::path& path);
  void append(std::span<const std::byte> bytes);
  void seek(uint64_t offset);
  void commit();

 private:
  /// What the path leads to, through any symbolic link. Empty for a device.
  std::filesystem::path target_;
  /// Empty while the file has no name of its own.
  std::filesystem::path temporary_;
  int descriptor_ = -1;
};

/// For a hidden file or folder of this process's: a different name for each `attempt`.
std::filesystem::path temporary_name(int attempt);

}  // namespace ferrule::platform
