// Which axes of the inputs share a dimension. A name alone does not settle that, since exporters use one name
// for sizes that differ.
#pragma once

#include <map>
#include <string>
#include <utility>

#include "ir/graph.h"

namespace ferrule {

/// An input's name, and one of its axes.
using InputAxis = std::pair<std::string, size_t>;

/// A number for each axis. Axes share a dimension if they have both its name and a number in common, or have
/// none.
using Ties = std::map<InputAxis, int>;

/// Joins axes of one name that `graph`, whose inputs were built with `ties`, needs equal. Returns whether it
/// found any.
bool find_ties(const ir::Graph& graph, Ties& ties);

/// Whether two dimensions of the graph's inputs have the same name.
bool has_namesakes(const ir::Graph& graph);

}  // namespace ferrule
