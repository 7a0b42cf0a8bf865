#pragma once

#include "import/onnx/node.h"

namespace ferrule::onnx {

/// com.microsoft's Attention after its projection: `qkv` is [batch, length, q + k + v], and the other inputs
/// are optional. It reads the node's attributes, and gives the output and the present state.
Values attend_projected(Node& n, Value qkv, Value mask_index, Value past, Value attention_bias);

}  // namespace ferrule::onnx
