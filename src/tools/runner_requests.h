// Made-up requests to drive a runner with.
#pragma once

#include <cstdint>
#include <vector>

#include "tools/samples.h"

namespace ferrule::tools {

/// Its inputs, in order.
using RunnerRequest = std::vector<Array>;

/// Seeded noise, with a mask of ones. Each has `rows` rows, unless that is 0. With `vary_lengths`, sequences
/// get lengths that are uniform within the method's bounds, unless the user gave one's shape.
std::vector<RunnerRequest> make_runner_requests(const Samples& samples, int64_t rows, bool vary_lengths);

}  // namespace ferrule::tools
