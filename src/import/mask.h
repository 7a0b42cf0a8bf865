// Finds the input that marks a batch's padding.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "ir/graph.h"

namespace ferrule {

/// Whether it has "mask" in it, in any case.
bool is_named_like_a_mask(std::string_view name);

/// The index of the input called `named`, whatever its rank. If the graph has none of that name, that of its
/// only input of rank 2 that is named like a mask and is no state; of several, attention_mask or input_mask.
std::optional<size_t> find_mask(const ir::Graph& graph, const std::string& named);

}  // namespace ferrule
