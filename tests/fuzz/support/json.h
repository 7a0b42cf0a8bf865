#pragma once

#include <nlohmann/json.hpp>

namespace ferrule::fuzz {

/// Its last argument sets it apart from the product's types, whose instrumented code the linker would share.
using Json = nlohmann::basic_json<std::map, std::vector, std::string, bool, int64_t, uint64_t, double,
                                  std::allocator, nlohmann::adl_serializer, std::vector<char>>;

}  // namespace ferrule::fuzz
