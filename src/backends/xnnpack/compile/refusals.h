// Which nodes XNNPACK computes as ONNX does, and by which of its own.
#pragma once

#include <optional>
#include <string>

#include "backends/xnnpack/blob.h"
#include "ir/ops.h"
#include "ir/ops/resize.h"

namespace ferrule::xnnpack {

using Refusal = std::optional<std::string>;

Refusal refusal_of(const ir::Node& node);
Refusal operand_refusal(ir::Value value);
Refusal unary_refusal(const ir::Function& f);
/// For a matrix product, as a dense layer.
Refusal dense_refusal(const ir::Node& node);

/// Whether its parameters are the only ones that XNNPACK's own node has.
bool is_usual_hard_swish(const ir::Function& f);

/// For those that are exactly one node.
std::optional<blob::Kind> node_for(UnaryKind kind);
std::optional<blob::Kind> node_for(BinaryKind kind);
std::optional<blob::Kind> bilinear_node_for(const ir::Node& resize);

/// Whether it is a float32 constant whose elements all pass.
bool holds_only(ir::Value value, bool (*passes)(float));

}  // namespace ferrule::xnnpack
