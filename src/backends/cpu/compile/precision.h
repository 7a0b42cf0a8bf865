#pragma once

#include <cstdint>

namespace ferrule::cpu {

/// What products by constant float32 weights are computed in.
enum class Precision : uint8_t { kFloat32, kBFloat16, kInt8 };

}  // namespace ferrule::cpu
