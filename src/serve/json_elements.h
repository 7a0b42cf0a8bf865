// A tensor's elements as JSON, in both directions.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "ferrule/types.h"
#include "serve/json_reader.h"

namespace ferrule::serve {

/// Reads lists that are flat or nested like `shape`, whose product must not overflow. Memory grows with the
/// elements that are there, whatever the shape claims.
std::vector<char> read_elements(JsonReader& json, ferrule_dtype dtype, std::span<const int64_t> shape);

/// Appends a flat list, from which a reader gets the same values. The tensor is row-major.
void write_elements(std::string& json, const ferrule_tensor& tensor);

}  // namespace ferrule::serve
