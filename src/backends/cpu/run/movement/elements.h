// Moving elements and short runs of bytes without regard to their type.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace ferrule::cpu {

/// What `visitor(std::integral_constant<size_t, bytes>{})` returns, for elements of 1, 2, 4 or 8 bytes.
template <class Visitor>
auto visit_element_size(int64_t bytes, Visitor&& visitor) {
  if (bytes == 1) return visitor(std::integral_constant<size_t, 1>{});
  if (bytes == 2) return visitor(std::integral_constant<size_t, 2>{});
  if (bytes == 4) return visitor(std::integral_constant<size_t, 4>{});
  return visitor(std::integral_constant<size_t, 8>{});
}

/// A damaged file may lay a step's output over its input, which memcpy forbids, so bytes pass through a
/// register. memmove would be a call on small processors.
template <size_t kPiece>
[[gnu::always_inline]] inline void copy_piece(std::byte* to, const std::byte* from) {
  constexpr size_t kWidth = kPiece < 16 ? kPiece : 16;
  for (size_t at = 0; at < kPiece; at += kWidth) {
    std::byte held[kWidth];
    std::memcpy(held, from + at, kWidth);
    std::memcpy(to + at, held, kWidth);
  }
}

/// Copies at least kPiece bytes, in pieces of that size of which the last may overlap the one before.
template <size_t kPiece>
[[gnu::always_inline]] inline void copy_in_pieces(std::byte* to, const std::byte* from, size_t bytes) {
  const size_t last = bytes - kPiece;
  for (size_t at = 0; at < last; at += kPiece) copy_piece<kPiece>(to + at, from + at);
  copy_piece<kPiece>(to + last, from + last);
}

/// From this length on, the library's memmove earns back the cost of calling it.
inline constexpr size_t kLongRunBytes = 256;

/// What `visitor(copy)` returns, where `copy(to, from, bytes)` is stateless and suits runs of this length.
template <class Visitor>
auto visit_run_copier(size_t bytes, Visitor&& visitor) {
  const auto in_pieces = [&]<size_t kPiece>(std::integral_constant<size_t, kPiece>) {
    return visitor(
        [](std::byte* to, const std::byte* from, size_t n) { copy_in_pieces<kPiece>(to, from, n); });
  };
  if (bytes >= kLongRunBytes)
    return visitor([](std::byte* to, const std::byte* from, size_t n) { std::memmove(to, from, n); });
  if (bytes >= 32) return in_pieces(std::integral_constant<size_t, 32>{});
  if (bytes >= 16) return in_pieces(std::integral_constant<size_t, 16>{});
  if (bytes >= 8) return in_pieces(std::integral_constant<size_t, 8>{});
  if (bytes >= 4) return in_pieces(std::integral_constant<size_t, 4>{});
  return in_pieces(std::integral_constant<size_t, 1>{});
}

}  // namespace ferrule::cpu
