#pragma once

#include <optional>

#include "ir/tensor.h"

namespace ferrule {

/// Dense float32 weights as float16. Nothing if that would overflow, or hold even the largest of them with
/// few digits.
std::optional<ir::Tensor> as_halves(const ir::Tensor& weights);

}  // namespace ferrule
