#pragma once

#include "batching/single.h"

namespace ferrule::batching {

/// The packed form that runtime.h describes, for a graph whose ports have these axes. Throws with the reason.
std::unique_ptr<ir::Graph> pack(const Single& single, const std::vector<PortAxes>& inputs,
                                const std::vector<PortAxes>& outputs, std::optional<size_t> mask,
                                const ir::Evaluator& evaluator);

}  // namespace ferrule::batching
