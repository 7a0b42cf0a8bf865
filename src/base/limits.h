// The limits that are built in. user_limits.h has the others.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ferrule {

/// Weights, arena buffers and scratch start on a cache line, which is also the widest vector.
inline constexpr size_t kAlignment = 64;
/// No extent, element count or buffer is larger, which leaves room for products and sums in 64 bits.
inline constexpr int64_t kMaxElements = int64_t{1} << 46;
/// Size formulas are evaluated by recursion.
inline constexpr int kMaxSizeDepth = 1000;
inline constexpr size_t kMaxThreads = 1024;

}  // namespace ferrule
