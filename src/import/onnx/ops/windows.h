// The attributes that convolutions and pools share.
#pragma once

#include <vector>

#include "import/onnx/node.h"
#include "ir/ops/windows.h"

namespace ferrule::onnx {

enum class AutoPad : uint8_t { kExplicit, kValid, kSameUpper, kSameLower };

AutoPad auto_pad_of(Node& n);

/// A list with `count` entries, none under `least`. If it is left out, each is `least`.
Integers window_list(Node& n, std::string_view name, size_t count, int64_t least);

/// Windows of the given sizes, with the node's strides, dilations and explicit padding.
std::vector<ir::Window> read_windows(Node& n, const Integers& sizes);

/// The same, with the padding that auto_pad asks for over `x`.
std::vector<ir::Window> sliding_windows(Node& n, Value x, const Integers& sizes);

/// How many windows of extents `kernel` fit along each axis of `image`, by the node's strides, dilations and
/// pads.
Shape window_counts(Node& n, const Shape& image, const Shape& kernel);

/// All the attributes of a convolution, and of a pool, over `x`.
ir::Conv read_conv(Node& n, Value x, Value weights);
ir::Pool read_pool(Node& n, Value x, PoolKind kind);

}  // namespace ferrule::onnx
