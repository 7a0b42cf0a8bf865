// Which nodes ExecuTorch's XNNPACK delegate can take. A blob fixes every attribute, and XNNPACK works out the
// shapes of a call from those of the inputs.
#pragma once

#include <optional>
#include <vector>

#include "export/xnnpack/blob_writer.h"
#include "ir/ops.h"

namespace ferrule::xnnpack_export {

/// As long as none of its tensors is empty.
bool is_supported(const ir::Node& node);

/// Spells out the functions that is_supported() takes, but that are not one node of a blob.
void expand_functions(ir::Graph& subgraph);

/// For those that are exactly one node.
std::optional<xnn::AnyNode> node_for(UnaryKind kind);
std::optional<xnn::AnyNode> node_for(BinaryKind kind);

/// Whether a matrix product has one constant matrix on the right.
bool is_dense_layer(const ir::Node& product);

/// A slice that keeps every element, and only writes an extent in another way.
bool only_renames(const ir::Node& slice);

/// [N, H, W, C] for a tensor [N, C, spatial...]. A signal is an image of one row.
ir::Shape as_image(const ir::Shape& shape);
/// [outer, 1, reduced, inner], for a mean over axes that are next to each other.
ir::Shape as_row_to_average(const ir::Shape& shape, const std::vector<int>& reduced);

}  // namespace ferrule::xnnpack_export
