// From a call as a user writes it to a node that the table takes.
#pragma once

#include <algorithm>
#include <functional>
#include <string_view>

#include "builder/inference.h"
#include "import/aten/operators.h"

namespace ferrule::aten {

/// Calls `visit(parameter, argument)` for each argument that has a parameter.
template <class AnyNode, class Visit>
void for_each_argument(AnyNode& node, Visit&& visit) {
  const Variant variant = find_operator(node.target);
  const std::vector<Parameter>& parameters = variant.op->schema.parameters;
  for (size_t i = 0; i < std::min(node.arguments.size(), parameters.size()); ++i)
    visit(parameters[i], node.arguments[i]);
  for (auto& keyword : node.keywords) {
    const auto found = std::ranges::find(parameters, keyword.first, &Parameter::name);
    if (found != parameters.end()) visit(*found, keyword.second);
  }
}

/// The overload that `spelling` names or, if it names none, the one that the node's arguments fit best.
std::string choose_overload(std::string_view spelling, const Node& node, Inference& inference);

/// Replaces the strings that stand where the node's operator wants an element type or a size.
void resolve_strings(Node& node, const std::function<Argument(const std::string&)>& size_named);

/// As NumPy and torch spell it.
DType dtype_named(std::string_view name);

}  // namespace ferrule::aten
