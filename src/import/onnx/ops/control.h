#pragma once

#include <functional>

#include "import/onnx/node.h"

namespace ferrule::onnx {

/// A tensor of one bool, as a scalar.
Value condition_of(Value x);

/// An If node, with each branch's results given by `build_branch`, which is told the attribute that holds it.
Items build_if(Node& n, const std::function<Items(std::string_view branch)>& build_branch);

}  // namespace ferrule::onnx
