// ONNX's integers of 2 and 4 bits. In a graph each fills an int8 or a uint8, and is known by what made it.
#pragma once

#include <cstdint>
#include <optional>

#include "import/onnx/model.h"
#include "ir/graph.h"

namespace ferrule::onnx {

struct NarrowType {
  int64_t element_type = 0;
  int bits = 0;
  /// The 8-bit type of its sign.
  DType dtype = DType::kNone;
};

/// Nothing unless the TensorProto.DataType, or the value, is of such integers.
std::optional<NarrowType> narrow_type(int64_t element_type);
std::optional<NarrowType> narrow_type(ir::Value x);

/// Fails if `input` is of such integers and the node would take them for 8-bit ones.
void require_handles_narrow(const NodeDef& node, ir::Value input);

}  // namespace ferrule::onnx
