#pragma once

#include <filesystem>

#include "compile/sink.h"
#include "platform/replacement.h"

namespace ferrule {

/// A file that appears whole or not at all. Each function throws ferrule::Error.
class AtomicFile final : public Sink {
 public:
  explicit AtomicFile(std::filesystem::path path);

  void append(std::span<const std::byte> bytes);
  void write_at(uint64_t offset, std::span<const std::byte> bytes) override;
  void commit();

 private:
  template <class Action>
  void naming_file(Action action);

  std::filesystem::path path_;
  platform::Replacement file_;
};

}  // namespace ferrule
