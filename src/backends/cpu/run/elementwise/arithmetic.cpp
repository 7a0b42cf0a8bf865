#include "backends/cpu/run/elementwise/arithmetic.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/run/elementwise/arithmetic.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/run/elementwise/bundle-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {
namespace {

using enum BinaryKind;

template <BinaryKind kKind>
HWY_INLINE Vec combine(Vec a, Vec b) {
  if constexpr (kKind == kAdd) {
    return a + b;
  } else if constexpr (kKind == kSub) {
    return a - b;
  } else if constexpr (kKind == kMul) {
    return a * b;
  } else if constexpr (kKind == kDiv) {
    return a / b;
  } else if constexpr (kKind == kMin) {
    return hn::IfThenElse(hn::IsNaN(b), b, at_most(a, b));
  } else if constexpr (kKind == kMax) {
    return hn::IfThenElse(hn::IsNaN(b), b, at_least(a, b));
  } else {
    static_assert(kKind == kPRelu);
    return hn::IfThenElse(a < splat(0), a * b, a);
  }
}

template <BinaryKind kKind, Repeated kRepeated>
HWY_INLINE void combine_row(const float* a, const float* b, float* y, int64_t columns) {
  const Vec repeated = splat(kRepeated == Repeated::kFirst ? *a : *b);
  if (columns < kLanes) {
    return store_first(combine<kKind>(kRepeated == Repeated::kFirst ? repeated : load_first(a, columns),
                                      kRepeated == Repeated::kSecond ? repeated : load_first(b, columns)),
                       y, columns);
  }
  const auto combine_at = [&](int64_t i) HWY_ATTR {
    store(combine<kKind>(kRepeated == Repeated::kFirst ? repeated : load(a + i),
                         kRepeated == Repeated::kSecond ? repeated : load(b + i)),
          y + i);
  };
  int64_t i = 0;
  for (; i + 2 * kLanes < columns; i += 2 * kLanes) {
    combine_at(i);
    combine_at(i + kLanes);
  }
  if (i + kLanes < columns) combine_at(i);
  // The last vector may overlap the one before it.
  combine_at(columns - kLanes);
}

template <BinaryKind kKind, Repeated kRepeated>
void combine_rows(const float* a, const float* b, float* y, int64_t rows, int64_t columns, int64_t a_stride,
                  int64_t b_stride, int64_t y_stride) {
  if (y_stride == columns && a_stride == (kRepeated == Repeated::kFirst ? 0 : columns) &&
      b_stride == (kRepeated == Repeated::kSecond ? 0 : columns)) {
    columns *= rows;
    rows = 1;
  }
  for (int64_t row = 0; row < rows; ++row) {
    combine_row<kKind, kRepeated>(a + row * a_stride, b + row * b_stride, y + row * y_stride, columns);
  }
}

template <Repeated kRepeated>
ArithmeticFunction find_for(BinaryKind kind) {
  // clang-format off
  switch (kind) {
    case kAdd: return combine_rows<kAdd, kRepeated>;
    case kSub: return combine_rows<kSub, kRepeated>;
    case kMul: return combine_rows<kMul, kRepeated>;
    case kDiv: return combine_rows<kDiv, kRepeated>;
    case kMin: return combine_rows<kMin, kRepeated>;
    case kMax: return combine_rows<kMax, kRepeated>;
    case kPRelu: return combine_rows<kPRelu, kRepeated>;
    default: return nullptr;
  }
  // clang-format on
}

}  // namespace

ArithmeticFunction find_vector_arithmetic(BinaryKind kind, Repeated repeated) {
  if (repeated == Repeated::kNeither) return find_for<Repeated::kNeither>(kind);
  return repeated == Repeated::kFirst ? find_for<Repeated::kFirst>(kind) : find_for<Repeated::kSecond>(kind);
}

}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu {
namespace {

template <float (*kFunction)(float, float), Repeated kRepeated>
void call_library(const float* a, const float* b, float* y, int64_t rows, int64_t columns, int64_t a_stride,
                  int64_t b_stride, int64_t y_stride) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < columns; ++i) {
      y[row * y_stride + i] = kFunction(a[row * a_stride + (kRepeated == Repeated::kFirst ? 0 : i)],
                                        b[row * b_stride + (kRepeated == Repeated::kSecond ? 0 : i)]);
    }
  }
}

template <float (*kFunction)(float, float)>
ArithmeticFunction library_function(Repeated repeated) {
  if (repeated == Repeated::kNeither) return call_library<kFunction, Repeated::kNeither>;
  return repeated == Repeated::kFirst ? call_library<kFunction, Repeated::kFirst>
                                      : call_library<kFunction, Repeated::kSecond>;
}

}  // namespace

ArithmeticFunction find_arithmetic(BinaryKind kind, Repeated repeated, Isa isa) {
  if (kind == BinaryKind::kMod) return library_function<floored_remainder<float>>(repeated);
  if (kind == BinaryKind::kRem) return library_function<fmodf>(repeated);
  if (kind == BinaryKind::kPow) return library_function<powf>(repeated);
  return FERRULE_FOR_ISA(isa, find_vector_arithmetic)(kind, repeated);
}

int64_t arithmetic_cycles(BinaryKind kind) {
  return kind == BinaryKind::kMod || kind == BinaryKind::kRem || kind == BinaryKind::kPow ? 400 : 5;
}

}  // namespace ferrule::cpu
#endif
