// Attributes of the operators that are written as formulas over indexing.
#pragma once

#include "import/common/formulas.h"
#include "import/onnx/ops/common.h"

namespace ferrule::onnx {

/// An attribute that counts something, from 1 to the largest int32.
int64_t positive_integer(Node& n, std::string_view name, std::optional<int64_t> fallback = {});

/// How many windows of extents `kernel` fit along each axis of `image`, by the node's strides, dilations and
/// pads.
Shape window_counts(Node& n, const Shape& image, const Shape& kernel);

}  // namespace ferrule::onnx
