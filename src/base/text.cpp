#include "base/text.h"

#include <bit>
#include <cstdint>

namespace ferrule {

size_t printable_prefix(std::string_view text) {
  if (text.empty()) return 0;
  const auto lead = static_cast<uint8_t>(text.front());
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7F ? 1 : 0;

  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length < 2 || length > 4 || text.size() < length) return 0;
  uint32_t code = lead & (0x7FU >> length);
  for (size_t i = 1; i < length; ++i) {
    const auto byte = static_cast<uint8_t>(text[i]);
    if ((byte & 0xC0) != 0x80) return 0;
    code = (code << 6) | (byte & 0x3FU);
  }
  // Below these a character is overlong or, at two bytes, a C1 control.
  constexpr uint32_t kSmallest[] = {0xA0, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
  const bool reorders = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return code < kSmallest[length - 2] || code > 0x10FFFF || is_surrogate || reorders ? 0 : length;
}

}  // namespace ferrule
