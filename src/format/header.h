// A .fer file is this header, the metadata of program.fbs, and the weights. All numbers are little-endian.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

namespace ferrule {

static_assert(std::endian::native == std::endian::little, "files are used in place");

/// The high byte and the line ends show up a transfer that treated the file as text.
inline constexpr std::array<char, 8> kMagic = {'\x89', 'F', 'E', 'R', '\r', '\n', '\x1a', '\n'};
inline constexpr uint32_t kFormatVersion = 1;

struct FileHeader {
  std::array<char, 8> magic = kMagic;
  uint32_t version = kFormatVersion;
  uint32_t reserved = 0;
  /// Covers everything from the next field up to the weights.
  uint64_t metadata_checksum = 0;
  uint64_t metadata_bytes = 0;
  uint64_t weights_offset = 0;
  uint64_t weights_bytes = 0;
  uint64_t weights_checksum = 0;
  uint64_t padding = 0;
};
static_assert(sizeof(FileHeader) == 64);

inline constexpr size_t kChecksummedFrom = offsetof(FileHeader, metadata_bytes);

/// XXH3, 64 bits.
uint64_t checksum(std::span<const std::byte> bytes);

bool has_magic(std::span<const std::byte> file);

/// If the file is one of the things that a failed download leaves behind, a sentence that says so; else null.
const char* describe_impostor(std::span<const std::byte> file);

}  // namespace ferrule
