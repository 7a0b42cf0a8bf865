// Reads JSON that a person wrote.
#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace ferrule {

using JsonValue = nlohmann::ordered_json;

/// Takes UTF-8 and UTF-16, and comments. Refuses a key that is given twice, an integer beyond 64 bits, and a
/// file that is very large or deep. A failure's message does not name the file.
JsonValue read_json_file(const std::filesystem::path& path);

/// As messages name a value: `shapes`, and within that `shapes["x"]`. The whole file's place is empty.
std::string place_of_member(const std::string& object_place, std::string_view key);

/// Printable, and cut short if it is long.
std::string excerpt(std::string_view text);

}  // namespace ferrule
