#include "backends/cpu/run/elementwise/activation.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/run/elementwise/activation.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/run/elementwise/log_trig-inl.h"
#include "backends/cpu/run/elementwise/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {
namespace {

using enum UnaryKind;

/// The kinds that gain nothing from a bundle.
template <UnaryKind kKind>
HWY_INLINE Vec apply_to_vector(Vec x) {
  if constexpr (kKind == kNeg) {
    return hn::Neg(x);
  } else if constexpr (kKind == kSign) {
    return hn::IfThenElse(hn::Abs(x) > splat(0), hn::CopySign(splat(1), x), x);
  } else if constexpr (kKind == kFloor) {
    return hn::CopySign(hn::Floor(x), x);
  } else if constexpr (kKind == kCeil) {
    return hn::CopySign(hn::Ceil(x), x);
  } else if constexpr (kKind == kRound) {
    // Highway's scalar Round takes 0.49999997 to 1.
    const Vec whole = splat(0x1p23F);
    return hn::IfThenElse(hn::Abs(x) < whole, hn::CopySign(hn::Abs(x) + whole - whole, x), x);
  } else if constexpr (kKind == kSqrt) {
    return hn::Sqrt(x);
  } else if constexpr (kKind == kLog) {
    return vector_log(x);
  } else if constexpr (kKind == kSin || kKind == kCos) {
    return vector_sine<kKind == kCos>(x);
  } else {
    static_assert(kKind == kSoftplus);
    const Vec small = vector_exp(hn::Neg(hn::Abs(x)));
    const Vec sum = small + splat(1);
    // The quotient restores what rounding the sum lost.
    return at_least(x, splat(0)) + (vector_log(sum) + (small - (sum - splat(1))) / sum);
  }
}

template <UnaryKind kKind, int64_t N>
FERRULE_IN_REGISTERS Bundle<N> apply(const Bundle<N>& x, float alpha, float beta) {
  if constexpr (kKind == kIdentity) {
    return x;
  } else if constexpr (kKind == kAbs) {
    return magnitude(x);
  } else if constexpr (kKind == kRelu) {
    return at_least(x, 0.0F);
  } else if constexpr (kKind == kReciprocal) {
    return Bundle<N>(1.0F) / x;
  } else if constexpr (kKind == kExp) {
    // As an operator it reaches the subnormal numbers too, so that a later logarithm stays finite.
    constexpr float kExpOfMinus32 = 1.26641655e-14F;
    return vector_exp(if_less(x, -80.0F, x + 32.0F, x)) * if_less(x, -80.0F, kExpOfMinus32, 1.0F);
  } else if constexpr (kKind == kTanh) {
    return vector_tanh(x);
  } else if constexpr (kKind == kErf) {
    return vector_erf(x);
  } else if constexpr (kKind == kSigmoid) {
    return vector_sigmoid(x);
  } else if constexpr (kKind == kClamp) {
    return clamp(x, alpha, beta);
  } else if constexpr (kKind == kLeakyRelu) {
    return if_less(x, 0.0F, x * alpha, x);
  } else if constexpr (kKind == kElu) {
    return if_less(x, 0.0F, vector_expm1(clamp(x, -20.0F, 0.0F)) * alpha, x);
  } else if constexpr (kKind == kHardSigmoid) {
    return clamp(mul_add(x, alpha, beta), 0.0F, 1.0F);
  } else if constexpr (kKind == kHardSwish) {
    return x * apply<kHardSigmoid>(x, alpha, beta);
  } else if constexpr (kKind == kSilu) {
    return vector_silu(x);
  } else if constexpr (kKind == kGelu) {
    return vector_gelu(x);
  } else if constexpr (kKind == kGeluTanh) {
    constexpr float kRootOf8OverPi = 1.59576912F;
    return x / inverse_of_sigmoid(x * polynomial(x * x, kRootOf8OverPi, kRootOf8OverPi * 0.044715F));
  } else {
    Bundle<N> y;
    FERRULE_UNROLLED(i, N) y[i] = apply_to_vector<kKind>(x[i]);
    return y;
  }
}

/// `count` whole vectors, each a step from the last.
template <UnaryKind kKind, int64_t kWidth>
HWY_INLINE void apply_to_vectors(const float* x, float* y, int64_t count, int64_t x_step, int64_t y_step,
                                 float alpha, float beta) {
  int64_t i = 0;
  if constexpr (kWidth > 1 && kLanes > 1) {
    for (; i + kWidth <= count; i += kWidth) {
      store_bundle(apply<kKind>(load_bundle<kWidth>(x + i * x_step, x_step), alpha, beta), y + i * y_step,
                   y_step);
    }
  }
  for (; i < count; ++i)
    store_bundle(apply<kKind>(load_bundle<1>(x + i * x_step), alpha, beta), y + i * y_step);
}

template <UnaryKind kKind, int64_t kWidth = 4>
void activate(const float* x, float* y, int64_t rows, int64_t columns, int64_t x_stride, int64_t y_stride,
              float alpha, float beta) {
  if (x_stride == columns && y_stride == columns) {
    columns *= rows;
    rows = 1;
  }
  const int64_t vectors = columns / kLanes;
  // Rows too short to fill a bundle are walked downwards.
  const bool down = vectors < kWidth && rows > vectors;
  for (int64_t line = 0; line < (down ? vectors : rows); ++line) {
    apply_to_vectors<kKind, kWidth>(x + line * (down ? kLanes : x_stride),
                                    y + line * (down ? kLanes : y_stride), down ? rows : vectors,
                                    down ? x_stride : kLanes, down ? y_stride : kLanes, alpha, beta);
  }
  const int64_t done = vectors * kLanes;
  if (done == columns) return;
  for (int64_t row = 0; row < rows; ++row) {
    const Bundle<1> rest = load_first(x + row * x_stride + done, columns - done);
    store_first(apply<kKind>(rest, alpha, beta)[0], y + row * y_stride + done, columns - done);
  }
}

}  // namespace

ActivationFunction find_vector_activation(UnaryKind kind) {
  // clang-format off
  switch (kind) {
    case kIdentity: return activate<kIdentity>;
    case kAbs: return activate<kAbs>;
    case kNeg: return activate<kNeg>;
    case kSign: return activate<kSign, 1>;
    case kRelu: return activate<kRelu>;
    case kFloor: return activate<kFloor, 1>;
    case kCeil: return activate<kCeil, 1>;
    case kRound: return activate<kRound, 1>;
    case kSqrt: return activate<kSqrt, 1>;
    case kReciprocal: return activate<kReciprocal, 1>;
    case kExp: return activate<kExp>;
    case kLog: return activate<kLog, 1>;
    case kSin: return activate<kSin, 1>;
    case kCos: return activate<kCos, 1>;
    case kTanh: return activate<kTanh>;
    case kErf: return activate<kErf>;
    case kSigmoid: return activate<kSigmoid>;
    case kSoftplus: return activate<kSoftplus, 1>;
    case kClamp: return activate<kClamp>;
    case kLeakyRelu: return activate<kLeakyRelu>;
    case kElu: return activate<kElu>;
    case kHardSigmoid: return activate<kHardSigmoid>;
    case kHardSwish: return activate<kHardSwish>;
    case kSilu: return activate<kSilu>;
    case kGelu: return activate<kGelu>;
    case kGeluTanh: return activate<kGeluTanh>;
    default: return nullptr;
  }
  // clang-format on
}

}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu {
namespace {

using enum UnaryKind;

template <float (*kFunction)(float)>
void call_library(const float* x, float* y, int64_t rows, int64_t columns, int64_t x_stride, int64_t y_stride,
                  float /*alpha*/, float /*beta*/) {
  for (int64_t row = 0; row < rows; ++row) {
    std::transform(x + row * x_stride, x + row * x_stride + columns, y + row * y_stride, kFunction);
  }
}

ActivationFunction find_library_activation(UnaryKind kind) {
  // clang-format off
  switch (kind) {
    case kTan: return call_library<tanf>;
    case kAsin: return call_library<asinf>;
    case kAcos: return call_library<acosf>;
    case kAtan: return call_library<atanf>;
    case kSinh: return call_library<sinhf>;
    case kCosh: return call_library<coshf>;
    case kAsinh: return call_library<asinhf>;
    case kAcosh: return call_library<acoshf>;
    case kAtanh: return call_library<atanhf>;
    default: return nullptr;
  }
  // clang-format on
}

}  // namespace

ActivationFunction find_activation(UnaryKind kind, Isa isa) {
  const ActivationFunction vectorised = FERRULE_FOR_ISA(isa, find_vector_activation)(kind);
  return vectorised != nullptr ? vectorised : find_library_activation(kind);
}

int64_t activation_cycles(UnaryKind kind) {
  if (find_library_activation(kind) != nullptr) return 500;
  const bool is_short = kind <= kReciprocal || (kind >= kClamp && kind <= kHardSwish && kind != kElu);
  return is_short ? 4 : 24;
}

}  // namespace ferrule::cpu
#endif
