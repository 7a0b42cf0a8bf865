// The edge dialect: core ATen operators that change no tensor.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "import/aten/program.h"

namespace ferrule::aten {

/// The overloads that torch tags as core or as copies of views, bar those that change an argument. They are
/// sorted, and spelt without "aten::".
std::span<const std::string_view> core_operators();

/// For a canonical target: whether it changes none of its arguments.
bool is_functional(std::string_view target);

/// Fails with every node, inner graphs' too, that is outside the dialect and not among `exceptions`.
void require_edge_dialect(const Graph& graph, const std::vector<std::string>& exceptions);

}  // namespace ferrule::aten
