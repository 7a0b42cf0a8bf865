// Reads NumPy's format for one array.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "ferrule/compiler.hpp"

namespace ferrule {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// Takes every version, byte order and element order.
ConstantInput parse_npy(std::span<const std::byte> file);

/// Without a byte order: "f4". bfloat16 is two opaque bytes, as NumPy stores the type of ml_dtypes.
std::string_view npy_type_code(ferrule_dtype dtype);

}  // namespace ferrule
