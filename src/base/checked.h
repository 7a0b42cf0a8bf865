// Integer arithmetic for sizes that come from files and callers.
#pragma once

#include <cstdint>
#include <limits>

namespace ferrule {

inline constexpr int64_t kInt64Max = std::numeric_limits<int64_t>::max();
inline constexpr int64_t kInt64Min = std::numeric_limits<int64_t>::min();

/// Each returns false on overflow.
inline bool checked_add(int64_t a, int64_t b, int64_t& sum) { return !__builtin_add_overflow(a, b, &sum); }
inline bool checked_mul(int64_t a, int64_t b, int64_t& product) {
  return !__builtin_mul_overflow(a, b, &product);
}

inline int64_t saturating_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (checked_add(a, b, sum)) return sum;
  return a < 0 ? kInt64Min : kInt64Max;
}

inline int64_t saturating_mul(int64_t a, int64_t b) {
  int64_t product = 0;
  if (checked_mul(a, b, product)) return product;
  return (a < 0) != (b < 0) ? kInt64Min : kInt64Max;
}

/// Total, so that a size formula has a value even where a check will refuse it: dividing by 0 gives 0.
constexpr int64_t floor_div(int64_t a, int64_t b) {
  if (b == 0) return 0;
  if (b == -1) return a == kInt64Min ? kInt64Max : -a;
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

/// For a >= 0 and b > 0.
constexpr int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0 ? 1 : 0); }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

}  // namespace ferrule

// GCC takes a checked product for one instruction, where a microcontroller needs some 200 bytes each time.
#if defined(FERRULE_BARE_METAL) && !defined(__clang__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wattributes"
namespace ferrule {
[[gnu::noinline]] int64_t saturating_mul(int64_t a, int64_t b);
}
#pragma GCC diagnostic pop
#endif
