// Which nodes XNNPACK computes as ONNX does, and by which of its own.
#pragma once

#include <optional>
#include <string>

#include "backends/xnnpack/blob.h"
#include "ir/ops.h"
#include "ir/ops/resize.h"

namespace ferrule::xnnpack {

std::optional<std::string> refusal_of(const ir::Node& node);

/// For those that are exactly one node.
std::optional<blob::Kind> node_for(UnaryKind kind);
std::optional<blob::Kind> node_for(BinaryKind kind);
std::optional<blob::Kind> bilinear_node_for(const ir::Node& resize);

/// Whether it is a float32 constant whose elements all pass.
bool holds_only(ir::Value value, bool (*passes)(float));

}  // namespace ferrule::xnnpack
