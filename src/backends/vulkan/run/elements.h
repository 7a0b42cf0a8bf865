// On a device each element of under 32 bits has a word to itself, so shaders need no 8-bit or 16-bit storage.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace ferrule::vulkan {

inline constexpr int64_t kWordBytes = 4;

inline int64_t width_on_device(int64_t width) { return std::max(width, kWordBytes); }

/// Copies `count` elements, and cuts each or fills it up with zeros. Both sides are little-endian.
inline void change_width(const void* from, int64_t from_width, void* to, int64_t to_width, int64_t count) {
  if (count == 0) return;
  if (from_width == to_width) {
    std::memcpy(to, from, static_cast<size_t>(count * to_width));
    return;
  }
  const auto* source = static_cast<const std::byte*>(from);
  auto* target = static_cast<std::byte*>(to);
  for (int64_t i = 0; i < count; ++i, source += from_width) {
    for (int64_t byte = 0; byte < to_width; ++byte)
      *target++ = byte < from_width ? source[byte] : std::byte{0};
  }
}

}  // namespace ferrule::vulkan
