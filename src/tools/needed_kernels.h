// Which kernels a runtime must be built with, for a firmware that links no others.
#pragma once

#include <set>
#include <string>

#include "ferrule/runtime.hpp"

namespace ferrule::tools {

/// Those of every method and fallback, since a load checks them all.
std::set<std::string> kernels_of(const Program& program);

/// Those of the parts that `program` sends to its worker, without what that worker passes on.
std::set<std::string> worker_kernels_of(const Program& program);

}  // namespace ferrule::tools
