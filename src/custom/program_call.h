// A compiled program as one node of another.
#pragma once

#include <string_view>

#include "ir/builder.h"

namespace ferrule::custom {

/// In the ATen table. Its arguments are a constant uint8 tensor that holds a .fer file, a list of inputs and
/// the number of a method, and it gives a list.
inline constexpr std::string_view kCallProgram = "ferrule::call_program";

/// Each such node has a state of its own, named after it.
ir::Values call_program(ir::Builder& builder, const ir::Tensor& file, int64_t method,
                        const ir::Values& inputs);

/// Whether a program that the graph calls has state.
bool has_nested_state(const ir::Graph& graph);

}  // namespace ferrule::custom
