// Names, shapes, quantities and tables as people read them.
#pragma once

#include <concepts>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/error.h"

namespace ferrule::tools {

using ferrule::in_quotes;
using ferrule::printable;

/// Cut between two characters, with dots, if it has more bytes than `longest`.
std::string shortened(std::string_view text, size_t longest);
std::string joined(std::span<const std::string> parts, std::string_view separator);
/// A flag and its value, printable, and quoted if a shell needs that.
std::string flag_text(std::string_view flag, std::string_view value);

/// "1 node", "2 nodes".
template <std::integral Count>
std::string counted(Count count, std::string_view noun) {
  return std::to_string(count) + ' ' + std::string(noun) + (count == 1 ? "" : "s");
}
/// "1x3x224x224", or "scalar".
std::string shape_text(std::span<const int64_t> shape);
/// Three digits and a decimal prefix: "1.50 MB".
std::string quantity_text(double value, std::string_view unit);
std::string duration_text(double microseconds);

/// Printable cells in aligned columns. `alignments` has '<' or '>' for each column.
std::string table_text(const std::vector<std::vector<std::string>>& rows, std::string_view alignments,
                       std::string_view indent = "");

}  // namespace ferrule::tools
