// Operands in the layouts that a kernel which takes any strides must handle.
#pragma once

#include <gmock/gmock.h>

#include <numeric>

#include "backends/cpu/harness.h"

namespace ferrule::cpu::test {

enum class Layout : uint8_t { kDense, kColumnMajor, kSliced, kBackwards };
inline constexpr Layout kLayouts[] = {Layout::kDense, Layout::kColumnMajor, Layout::kSliced,
                                      Layout::kBackwards};

/// Seeded noise in [low, high).
inline Tensor laid_out(Layout layout, const Shape& shape, DType dtype = DType::kFloat32, double low = 0,
                       double high = 100) {
  if (layout == Layout::kDense || shape.empty()) return Tensor::random(shape, dtype, low, high);
  const size_t last = shape.size() - 1;
  if (layout == Layout::kColumnMajor) {
    std::vector<size_t> order(shape.size());
    std::iota(order.rbegin(), order.rend(), 0);
    return Tensor::random(Shape(shape.rbegin(), shape.rend()), dtype, low, high).transposed(order);
  }
  Shape wider = shape;
  wider[last] = layout == Layout::kSliced ? shape[last] + 3 : 2 * shape[last] + 1;
  const Tensor whole = Tensor::random(wider, dtype, low, high);
  return layout == Layout::kSliced ? whole.sliced(last, 1, shape[last])
                                   : whole.sliced(last, wider[last] - 1, shape[last], -2);
}

inline ::testing::AssertionResult equals(const Tensor& got, const Tensor& expected, double tolerance = 0) {
  return matches(
      got, [&](const Index& i) { return expected.get(i); }, tolerance);
}

inline auto is_malformed() { return ::testing::HasSubstr("the program is damaged"); }

}  // namespace ferrule::cpu::test
