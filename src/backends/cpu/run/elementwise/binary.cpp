#include <algorithm>
#include <cmath>
#include <utility>

#include "backends/cpu/run/elementwise/chain.h"
#include "backends/cpu/run/elementwise/row_kernel.h"

namespace ferrule::cpu {
namespace {

using enum BinaryKind;

struct Real {
  static double add(double a, double b) { return a + b; }
  static double sub(double a, double b) { return a - b; }
  static double mul(double a, double b) { return a * b; }
  static double div(double a, double b) { return a / b; }
  static double rem(double a, double b) { return std::fmod(a, b); }
  static double pow(double a, double b) { return std::pow(a, b); }
  static double min(double a, double b) { return std::isnan(b) ? b : std::min(a, b); }
  static double max(double a, double b) { return std::isnan(b) ? b : std::max(a, b); }
  static double prelu(double a, double b) { return a < 0 ? a * b : a; }
};

struct Logical {
  static Truth both(Truth a, Truth b) { return std::min(a, b) != 0; }
  static Truth either(Truth a, Truth b) { return (a | b) != 0; }
  static Truth differ(Truth a, Truth b) { return (a != 0) != (b != 0); }
};

template <class T>
struct Integer {
  using Wide = Wrapping<T>;
  static constexpr Wide kBits = 8 * sizeof(T);

  static Wide wide(T x) { return static_cast<Wide>(x); }
  static bool is_negative(T x) { return std::cmp_less(x, 0); }
  /// The one divisor by which a quotient can overflow.
  static bool is_minus_one(T x) { return std::cmp_equal(x, -1); }

  static T add(T a, T b) { return static_cast<T>(wide(a) + wide(b)); }
  static T sub(T a, T b) { return static_cast<T>(wide(a) - wide(b)); }
  static T mul(T a, T b) { return static_cast<T>(wide(a) * wide(b)); }
  static T div(T a, T b) { return is_minus_one(b) ? sub(0, a) : static_cast<T>(a / b); }
  static T rem(T a, T b) { return is_minus_one(b) ? T{0} : static_cast<T>(a % b); }
  static T mod(T a, T b) {
    const T remainder = rem(a, b);
    return remainder != 0 && is_negative(remainder) != is_negative(b) ? add(remainder, b) : remainder;
  }
  static T pow(T a, T b) {
    // A negative power truncates to 0, except those of 1 and -1, which depend only on the lowest bit.
    if (is_negative(b) && a != 1 && !is_minus_one(a)) return 0;
    T power = 1;
    for (Wide bits = wide(b); bits != 0; bits >>= 1, a = mul(a, a)) {
      if ((bits & 1U) != 0) power = mul(power, a);
    }
    return power;
  }
  static T min(T a, T b) { return std::min(a, b); }
  static T max(T a, T b) { return std::max(a, b); }
  static T prelu(T a, T b) { return is_negative(a) ? mul(a, b) : a; }
  static T both(T a, T b) { return static_cast<T>(a & b); }
  static T either(T a, T b) { return static_cast<T>(a | b); }
  static T differ(T a, T b) { return static_cast<T>(a ^ b); }
  static T shift_left(T a, T b) { return wide(b) < kBits ? static_cast<T>(wide(a) << b) : T{0}; }
  static T shift_right(T a, T b) {
    return static_cast<T>(wide(b) < kBits ? a >> b : (is_negative(a) ? -1 : 0));
  }

  static bool has_zero_divisor(T /*a*/, T b) { return b == 0; }
  static bool inverts_zero(T a, T b) { return a == 0 && is_negative(b); }
};

template <class T, T (*kFunction)(T, T), bool (*kFails)(T, T) = Integer<T>::has_zero_divisor>
bool checked_row(void* const* operands, int64_t count, const fb::Activation& /*parameters*/) {
  const auto* a = static_cast<const T*>(operands[0]);
  const auto* b = static_cast<const T*>(operands[1]);
  auto* y = static_cast<T*>(operands[2]);
  for (int64_t i = 0; i < count; ++i) {
    if (kFails(a[i], b[i])) return false;
    y[i] = kFunction(a[i], b[i]);
  }
  return true;
}

template <class T>
RowFunction find_function(BinaryKind kind) {
  // clang-format off
  if constexpr (std::is_integral_v<T>) {
    using Own = Integer<T>;
    using Bits = Integer<std::make_unsigned_t<T>>;
    switch (kind) {
      case kAdd: return map_row<Bits::add>;
      case kSub: return map_row<Bits::sub>;
      case kMul: return map_row<Bits::mul>;
      case kDiv: return checked_row<T, Own::div>;
      case kMod: return checked_row<T, Own::mod>;
      case kRem: return checked_row<T, Own::rem>;
      case kPow: return checked_row<T, Own::pow, Own::inverts_zero>;
      case kMin: return map_row<Own::min>;
      case kMax: return map_row<Own::max>;
      case kPRelu: return map_row<Own::prelu>;
      case kAnd: return map_row<Bits::both>;
      case kOr: return map_row<Bits::either>;
      case kXor: return map_row<Bits::differ>;
      case kShiftLeft: return map_row<Bits::shift_left>;
      case kShiftRight: return map_row<Own::shift_right>;
      default: break;
    }
  } else if constexpr (std::is_same_v<T, double>) {
    switch (kind) {
      case kAdd: return map_row<Real::add>;
      case kSub: return map_row<Real::sub>;
      case kMul: return map_row<Real::mul>;
      case kDiv: return map_row<Real::div>;
      case kMod: return map_row<floored_remainder<double>>;
      case kRem: return map_row<Real::rem>;
      case kPow: return map_row<Real::pow>;
      case kMin: return map_row<Real::min>;
      case kMax: return map_row<Real::max>;
      case kPRelu: return map_row<Real::prelu>;
      default: break;
    }
  } else if constexpr (std::is_same_v<T, Bool>) {
    if (kind == kAnd || kind == kMin) return map_row<Logical::both>;
    if (kind == kOr || kind == kMax) return map_row<Logical::either>;
    if (kind == kXor) return map_row<Logical::differ>;
  }
  // clang-format on
  return nullptr;
}

Execute prepare(const StepSetup& step, void* plan, Status& status) {
  const uint8_t kind = step.as<fb::Binary>().kind();
  const DType dtype = step.outputs[0].dtype;
  if (dtype == DType::kFloat32) {
    const fb::Instruction only(true, kind, 0, 1, 0, 0);
    return prepare_chain(step, {&only, 1}, plan, status);
  }
  RowFunction function = nullptr;
  if (step.inputs[0].dtype == dtype && step.inputs[1].dtype == dtype) {
    visit_dtype(dtype, [&]<class T>(T) { function = find_function<T>(static_cast<BinaryKind>(kind)); });
  }
  return prepare_rows(step, function, plan, status);
}

}  // namespace

extern constexpr Kernel kBinaryKernel{std::max(sizeof(ChainPlan), sizeof(RowPlan)), 2, 1, prepare, nullptr};

}  // namespace ferrule::cpu
