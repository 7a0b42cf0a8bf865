// NumPy's format for one array.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "tools/array.h"

namespace ferrule::cli {

/// Takes every version, byte order and element order.
tools::Array decode_npy(std::span<const std::byte> file);

/// bfloat16 is stored as two opaque bytes, as NumPy stores the type of ml_dtypes.
std::vector<std::byte> encode_npy(const tools::Array& array);

}  // namespace ferrule::cli
