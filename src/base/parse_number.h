#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace ferrule {

/// Nothing unless the whole of `text` is a number that T can hold.
template <class T>
std::optional<T> parse_number(std::string_view text) {
  T number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

}  // namespace ferrule
