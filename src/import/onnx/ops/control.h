#pragma once

#include <functional>

#include "import/onnx/node.h"

namespace ferrule::onnx {

/// An If node, with each branch's results given by `build_branch`, which is told the attribute that holds it.
Values build_if(Node& n, const std::function<Values(std::string_view branch)>& build_branch);

}  // namespace ferrule::onnx
