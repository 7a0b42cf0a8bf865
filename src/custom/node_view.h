#pragma once

#include "ferrule/custom.hpp"
#include "ir/graph.h"

namespace ferrule::custom {

/// A node as users' passes know it. Its name and attributes tell all that it computes, or else it is "other".
struct NodeView {
  std::string op = "other";
  Attributes attributes = {};
};

NodeView view_of(const ir::Node& node);

/// With an absent value for each that may be left out, and was.
ir::Values shown_inputs(const ir::Node& node);

}  // namespace ferrule::custom
