#pragma once

#include <optional>
#include <string>

#include "ir/graph.h"

namespace ferrule::vulkan {

/// Why a node might lower to a step that has no shader, or that some device could not run.
std::optional<std::string> find_refusal(const ir::Node& node);

}  // namespace ferrule::vulkan
