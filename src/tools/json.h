#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace ferrule::tools {

using Json = nlohmann::ordered_json;

/// Plain ASCII, so it is safe on a terminal too. A byte that is not UTF-8 becomes U+FFFD.
inline std::string json_text(const Json& value, int indent) {
  return value.dump(indent, ' ', true, Json::error_handler_t::replace) + '\n';
}

}  // namespace ferrule::tools
