#pragma once

#include <filesystem>

#include "compile/sink.h"

namespace ferrule {

/// A file that appears whole or not at all: it is written beside its place, and renamed by commit(). A device
/// or a pipe is written directly. Each function throws ferrule::Error.
class AtomicFile final : public Sink {
 public:
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile() override;

  void append(std::span<const std::byte> bytes);
  void write_at(uint64_t offset, std::span<const std::byte> bytes) override;
  void commit();

 private:
  [[noreturn]] void fail_with_errno() const;

  std::filesystem::path path_;
  /// What `path_` leads to, through any symbolic link.
  std::filesystem::path target_;
  /// Empty where there is nothing to rename or remove.
  std::filesystem::path temporary_;
  int descriptor_ = -1;
};

}  // namespace ferrule
