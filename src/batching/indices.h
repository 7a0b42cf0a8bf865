// What can be told about integers that serve as indices.
#pragma once

#include <optional>

#include "ir/substitution.h"

namespace ferrule::batching {

/// A bound on elements that are known not to be negative, with `sizes` put in.
std::optional<ir::Size> largest_index(ir::Value x, ir::Substitution& sizes);

/// The axis along which the elements are 0, 1, 2 and so on, if they vary along no other; else -1.
int counting_axis(ir::Value x);

/// Whether its output holds the elements of its one input, at most in another integer type that is as wide as
/// an index.
bool passes_indices(const ir::Node& node);

}  // namespace ferrule::batching
