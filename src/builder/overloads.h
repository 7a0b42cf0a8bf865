// From a call as a user writes it to a node that the table takes.
#pragma once

#include <functional>
#include <string_view>

#include "builder/inference.h"

namespace ferrule::aten {

/// The overload that `spelling` names or, if it names none, the one that the node's arguments fit best.
std::string choose_overload(std::string_view spelling, const Node& node, Inference& inference);

/// Replaces the strings that stand where the node's operator wants an element type or a size.
void resolve_strings(Node& node, const std::function<Argument(const std::string&)>& size_named);

/// As NumPy and torch spell it.
DType dtype_named(std::string_view name);

}  // namespace ferrule::aten
