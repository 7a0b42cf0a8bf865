// The attributes that convolutions and pools share.
#pragma once

#include <vector>

#include "import/onnx/node.h"

namespace ferrule::onnx {

enum class AutoPad : uint8_t { kExplicit, kValid, kSameUpper, kSameLower };

AutoPad auto_pad_of(Node& n);

/// A list with `count` entries, none under `least`. If it is left out, each is `least`.
Integers window_list(Node& n, std::string_view name, size_t count, int64_t least);

/// Windows of the given sizes, with the node's strides, dilations and explicit padding.
std::vector<ir::Window> read_windows(Node& n, const Integers& sizes);

/// The same, with the padding that auto_pad asks for over `x`.
std::vector<ir::Window> sliding_windows(Node& n, Value x, const Integers& sizes);

}  // namespace ferrule::onnx
