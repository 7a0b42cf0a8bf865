// How two elements of any number type, or bool, are folded into one.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "base/dtype.h"
#include "base/kinds.h"

namespace ferrule::cpu {

constexpr bool is_number(DType dtype) {
  return is_integer(dtype) || dtype == DType::kFloat32 || dtype == DType::kFloat64;
}

template <class T>
constexpr bool is_nan(T value) {
  if constexpr (std::is_floating_point_v<T>) return __builtin_isnan(value) != 0;
  return false;
}

/// Wide enough that a sum of float32 stays accurate, and that the mean of narrow integers is exact.
template <class T>
using WideTotal = std::conditional_t<
    std::is_floating_point_v<T>, double,
    std::conditional_t<std::is_signed_v<T>, int64_t, std::conditional_t<std::is_integral_v<T>, uint64_t, T>>>;

/// Integers wrap, and NaN is kept. For bool, a sum is "or" and a product "and". kMean folds as kSum does.
template <ReduceKind kKind, class T>
constexpr T combine(T a, T b) {
  if constexpr (std::is_same_v<T, Bool>) {
    const bool needs_both = kKind == ReduceKind::kProd || kKind == ReduceKind::kMin;
    return Bool(needs_both ? a.byte != 0 && b.byte != 0 : a.byte != 0 || b.byte != 0);
  } else if constexpr (kKind == ReduceKind::kMax) {
    return b > a || is_nan(b) ? b : a;
  } else if constexpr (kKind == ReduceKind::kMin) {
    return b < a || is_nan(b) ? b : a;
  } else {
    using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
    const auto wide_a = static_cast<Wide>(a);
    const auto wide_b = static_cast<Wide>(b);
    return static_cast<T>(kKind == ReduceKind::kProd ? wide_a * wide_b : wide_a + wide_b);
  }
}

template <ReduceKind kKind, class T>
constexpr T identity_of() {
  using Limits = std::numeric_limits<T>;
  if constexpr (std::is_same_v<T, Bool>) {
    return Bool(kKind == ReduceKind::kProd || kKind == ReduceKind::kMin);
  } else if constexpr (kKind == ReduceKind::kMax) {
    return Limits::has_infinity ? static_cast<T>(-Limits::infinity()) : Limits::lowest();
  } else if constexpr (kKind == ReduceKind::kMin) {
    return Limits::has_infinity ? Limits::infinity() : Limits::max();
  } else {
    return kKind == ReduceKind::kProd ? T{1} : T{0};
  }
}

/// What `visitor(std::integral_constant<ReduceKind, kind>{})` returns, with kSum in place of kMean.
template <class Visitor>
auto visit_fold(ReduceKind kind, Visitor&& visitor) {
  using enum ReduceKind;
  if (kind == kProd) return visitor(std::integral_constant<ReduceKind, kProd>{});
  if (kind == kMax) return visitor(std::integral_constant<ReduceKind, kMax>{});
  if (kind == kMin) return visitor(std::integral_constant<ReduceKind, kMin>{});
  return visitor(std::integral_constant<ReduceKind, kSum>{});
}

}  // namespace ferrule::cpu
