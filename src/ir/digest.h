#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace ferrule {

/// A 128-bit hash, wide enough to stand for the thing hashed, and the same on every machine.
struct Digest {
  uint64_t low = 0;
  uint64_t high = 0;

  static Digest of(std::span<const std::byte> bytes);
  static Digest of(const std::vector<uint64_t>& words) { return of(std::as_bytes(std::span(words))); }

  friend auto operator<=>(const Digest&, const Digest&) = default;
};

}  // namespace ferrule
