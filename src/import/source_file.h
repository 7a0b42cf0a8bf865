#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>

namespace ferrule {

/// The bytes of a model, or of a file of its weights.
struct SourceFile {
  /// A failure's message does not name the file.
  static SourceFile map(const std::filesystem::path& path);

  /// Empty for bytes that a caller gave.
  std::filesystem::path path;
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
};

/// Holds a file of this size to the compile's limits. map() does so itself.
void admit_source(uint64_t bytes);

/// If the bytes are recognisably something that no importer reads, a sentence that says what; else null.
const char* describe_foreign_file(std::span<const std::byte> bytes);

}  // namespace ferrule
