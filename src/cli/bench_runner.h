// `bench` with a runner.
#pragma once

#include "cli/request.h"
#include "tools/samples.h"

namespace ferrule::cli {

/// Prints the figures, and then throws if a request failed.
void bench_runner(const Request& request, const tools::Samples& samples);

}  // namespace ferrule::cli
