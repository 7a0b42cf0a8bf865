#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "backends/cpu/run/elementwise/row_kernel.h"
#include "backends/cpu/run/narrow/conversions.h"

namespace ferrule::cpu {
namespace {

template <class T>
constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

/// Truncates to a float, and sets its last bit if anything was lost. Rounding that to fewer bits gives what
/// rounding x itself would.
float round_to_odd(double x) {
  const auto nearest = static_cast<float>(x);
  if (nearest == x || std::isnan(x)) return nearest;
  const uint32_t truncated = std::bit_cast<uint32_t>(nearest) - (std::abs(nearest) > std::abs(x) ? 1 : 0);
  return std::bit_cast<float>(truncated | 1U);
}

template <std::integral T>
float round_to_odd(T x) {
  const bool is_negative = std::cmp_less(x, 0);
  uint64_t magnitude = is_negative ? 0 - static_cast<uint64_t>(x) : static_cast<uint64_t>(x);
  // The same rule first makes it exact as a double.
  constexpr uint64_t kLowBits = 0x7FF;
  if (magnitude >> 53 != 0 && (magnitude & kLowBits) != 0)
    magnitude = (magnitude & ~kLowBits) | (kLowBits + 1);
  const float rounded = round_to_odd(static_cast<double>(magnitude));
  return is_negative ? -rounded : rounded;
}

template <class To, class From>
To truncate(From x) {
  constexpr auto kSignedEnd = static_cast<From>(0x1p63);
  if (x >= -kSignedEnd && x < kSignedEnd) return static_cast<To>(static_cast<int64_t>(x));
  if (x > 0)
    return x < 2 * kSignedEnd ? static_cast<To>(static_cast<uint64_t>(x)) : std::numeric_limits<To>::max();
  return x < 0 ? std::numeric_limits<To>::min() : To{0};
}

template <class To, class From>
To convert(From x) {
  if constexpr (kIsHalf<From>) {
    return convert<To>(static_cast<float>(x));
  } else if constexpr (kIsHalf<To> && (sizeof(From) < 4 || std::is_same_v<From, float>)) {
    return To(static_cast<float>(x));
  } else if constexpr (kIsHalf<To>) {
    return To(round_to_odd(x));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    return truncate<To>(x);
  } else {
    return static_cast<To>(x);
  }
}

template <class From>
Truth to_truth(From x) {
  return static_cast<std::conditional_t<kIsHalf<From>, float, From>>(x) != 0;
}

template <class To>
To from_truth(Truth x) {
  return convert<To>(std::min<uint8_t>(x, 1));
}

template <class To, class From>
RowFunction find_conversion() {
  if constexpr (std::is_same_v<To, Bool>) {
    return map_row<to_truth<std::conditional_t<std::is_same_v<From, Bool>, Truth, From>>>;
  } else if constexpr (std::is_same_v<From, Bool>) {
    return map_row<from_truth<To>>;
  } else if constexpr (std::is_integral_v<To> && std::is_integral_v<From>) {
    // Wrapping gives the same bits whatever the result's sign.
    return map_row<convert<std::make_unsigned_t<To>, From>>;
  } else {
    return map_row<convert<To, From>>;
  }
}

/// Quantised models take all their values through these.
template <Isa kIsa, class Code>
bool from_codes(void* const* operands, int64_t count, const fb::Activation& /*parameters*/) {
  narrow::conversions_for(kIsa).centre(static_cast<const uint8_t*>(operands[0]), count,
                                       std::is_signed_v<Code>, 0, static_cast<float*>(operands[1]));
  return true;
}

template <Isa kIsa, class Code>
bool to_codes(void* const* operands, int64_t count, const fb::Activation& parameters) {
  return narrow::conversions_for(kIsa).truncate(static_cast<const float*>(operands[0]), count,
                                                static_cast<uint8_t*>(operands[1])) ||
         map_row<convert<Code, float>>(operands, count, parameters);
}

template <Isa kIsa>
RowFunction find_vector_conversion(DType from, DType to) {
  if (to == DType::kFloat32 && from == DType::kUInt8) return from_codes<kIsa, uint8_t>;
  if (to == DType::kFloat32 && from == DType::kInt8) return from_codes<kIsa, int8_t>;
  if (from == DType::kFloat32 && to == DType::kUInt8) return to_codes<kIsa, uint8_t>;
  return from == DType::kFloat32 && to == DType::kInt8 ? to_codes<kIsa, int8_t> : nullptr;
}

Execute prepare(const StepSetup& step, void* plan, Status& status) {
  RowFunction function = nullptr;
  visit_dtype(step.inputs[0].dtype, [&]<class From>(From) {
    visit_dtype(step.outputs[0].dtype, [&]<class To>(To) { function = find_conversion<To, From>(); });
  });
  if constexpr (!platform::kIsBareMetal) {
    const auto find = step.isa == Isa::kAvx512 ? find_vector_conversion<Isa::kAvx512>
                      : step.isa == Isa::kAvx2 ? find_vector_conversion<Isa::kAvx2>
                                               : find_vector_conversion<Isa::kBaseline>;
    if (const RowFunction vectorised = find(step.inputs[0].dtype, step.outputs[0].dtype))
      function = vectorised;
  }
  return prepare_rows(step, function, plan, status);
}

}  // namespace

extern constexpr Kernel kCastKernel{sizeof(RowPlan), 1, 1, prepare, nullptr};

}  // namespace ferrule::cpu
