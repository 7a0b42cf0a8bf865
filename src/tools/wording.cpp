#include "tools/wording.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "base/text.h"

namespace ferrule::tools {
namespace {

/// One long name should not push a whole column off the screen.
constexpr size_t kWidestColumn = 60;

size_t character_count(std::string_view text) {
  return static_cast<size_t>(std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; }));
}

std::string three_digits(double value) {
  return fmt::format("{:.{}f}", value, value < 9.995 ? 2 : value < 99.95 ? 1 : 0);
}

std::string shell_word(std::string_view text) {
  const auto is_plain = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 ||
           std::string_view("_-+=.,:/@").find(c) != std::string_view::npos;
  };
  if (std::ranges::all_of(text, is_plain)) return std::string(text);
  // Only $'...' can spell a control character.
  const bool has_escapes = printable(text) != text;
  std::string quoted;
  for (const char c : text) {
    if (c == '\'') {
      quoted += has_escapes ? R"(\')" : R"('\'')";
    } else {
      quoted.append(c == '\\' && has_escapes ? 2 : 1, c);
    }
  }
  return (has_escapes ? "$'" : "'") + printable(quoted) + '\'';
}

}  // namespace

std::string shortened(std::string_view text, size_t longest) {
  if (text.size() <= longest) return std::string(text);
  size_t end = longest;
  while (end > 0 && (static_cast<unsigned char>(text[end]) & 0xC0U) == 0x80U) --end;  // inside a character
  return std::string(text.substr(0, end)) + "...";
}

std::string joined(std::span<const std::string> parts, std::string_view separator) {
  std::string result;
  for (size_t i = 0; i < parts.size(); ++i) result.append(i > 0 ? separator : "").append(parts[i]);
  return result;
}

std::string flag_text(std::string_view flag, std::string_view value) {
  return std::string(flag) + (value.starts_with('-') ? '=' : ' ') + shell_word(value);
}

std::string shape_text(std::span<const int64_t> shape) {
  std::vector<std::string> sizes;
  for (const int64_t size : shape) sizes.push_back(std::to_string(size));
  return shape.empty() ? "scalar" : joined(sizes, "x");
}

std::string quantity_text(double value, std::string_view unit) {
  if (value < 999.5) return fmt::format("{:.0f} {}", value, unit);
  std::string_view prefixes = "kMGTPE";
  for (value /= 1000; value >= 999.5 && prefixes.size() > 1; value /= 1000) prefixes.remove_prefix(1);
  return fmt::format("{} {}{}", three_digits(value), prefixes.front(), unit);
}

std::string duration_text(double microseconds) {
  if (microseconds < 999.5) return three_digits(microseconds) + " us";
  if (microseconds < 999.5e3) return three_digits(microseconds / 1e3) + " ms";
  return three_digits(microseconds / 1e6) + " s";
}

std::string table_text(const std::vector<std::vector<std::string>>& rows, std::string_view alignments,
                       std::string_view indent) {
  std::vector<size_t> widths(alignments.size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      widths.at(i) = std::clamp(character_count(printable(row[i])), widths.at(i), kWidestColumn);
    }
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line(indent);
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = printable(row[i]);
      const std::string padding(widths[i] - std::min(widths[i], character_count(cell)), ' ');
      line += (alignments[i] == '<' ? cell + padding : padding + cell) + "  ";
    }
    text += line.erase(line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

}  // namespace ferrule::tools
