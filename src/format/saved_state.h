// A saved state is this header, and then a record for each of a method's states, in their order. A record is
// a uint64 that is 1 if the state has a value and 0 if it was reset. With a value, its extents follow as
// int64, and then its elements, row-major. Nothing is aligned, and all numbers are little-endian.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace ferrule {

inline constexpr std::array<char, 8> kStateMagic = {'\x89', 'F', 'S', 'T', '\r', '\n', '\x1a', '\n'};
inline constexpr uint32_t kStateVersion = 1;

struct SavedStateHeader {
  std::array<char, 8> magic = kStateMagic;
  uint32_t version = kStateVersion;
  uint32_t reserved = 0;
  /// Covers everything from the next field to the end.
  uint64_t checksum = 0;
  /// Of the whole, this header included.
  uint64_t bytes = 0;
  /// The `metadata_checksum` of the program's file, which covers its weights' checksum too.
  uint64_t program = 0;
  uint64_t method = 0;
};
static_assert(sizeof(SavedStateHeader) == 48);

inline constexpr size_t kStateChecksummedFrom = offsetof(SavedStateHeader, bytes);

}  // namespace ferrule
