// Makes text from a user's file safe to show.
#pragma once

#include <cstddef>
#include <string_view>

namespace ferrule {

/// The length of the printable UTF-8 character that `text` begins with. 0 if it begins with a control
/// character, a mark that reorders text, or a byte that is not UTF-8: show that byte as \xNN.
size_t printable_prefix(std::string_view text);

/// Calls `write(std::string_view)` with each character of `text`, or its escape.
template <class Write>
void write_printable(std::string_view text, Write&& write) {
  while (!text.empty()) {
    const size_t length = printable_prefix(text);
    const auto byte = static_cast<unsigned char>(text.front());
    const char escape[] = {'\\', 'x', "0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
    write(length > 0 ? std::string_view(text.data(), length) : std::string_view(escape, sizeof(escape)));
    text.remove_prefix(length > 0 ? length : 1);
  }
}

}  // namespace ferrule
