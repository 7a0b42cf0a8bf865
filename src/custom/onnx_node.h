// A user's operator as a node of an ONNX model.
#pragma once

#include "import/onnx/model.h"
#include "import/onnx/node.h"

namespace ferrule::custom {

bool is_registered(const onnx::NodeDef& definition);

/// The node's inputs are the schema's tensors, in order, and its attributes the other parameters.
onnx::Items build_onnx_node(const onnx::NodeDef& definition, onnx::Node& node);

}  // namespace ferrule::custom
