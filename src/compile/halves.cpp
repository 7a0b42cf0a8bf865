#include "compile/halves.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/half.h"

namespace ferrule {

std::optional<ir::Tensor> as_halves(const ir::Tensor& weights) {
  constexpr float kLeastPeak = 0x1p-6F;
  constexpr float kLargestHalf = 65504;
  std::vector<std::byte> bytes(static_cast<size_t>(weights.count()) * sizeof(Float16));
  float peak = 0;
  for (size_t i = 0; i < static_cast<size_t>(weights.count()); ++i) {
    float weight = 0;
    std::memcpy(&weight, weights.data() + i * sizeof(weight), sizeof(weight));
    if (!(std::abs(weight) <= kLargestHalf)) return std::nullopt;
    peak = std::max(peak, std::abs(weight));
    const Float16 half(weight);
    std::memcpy(bytes.data() + i * sizeof(half), &half, sizeof(half));
  }
  if (peak < kLeastPeak) return std::nullopt;
  return ir::Tensor(DType::kFloat16, weights.shape(), std::move(bytes));
}

}  // namespace ferrule
