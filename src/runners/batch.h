#pragma once

#include "runners/request.h"
#include "runners/worker.h"

namespace ferrule::runners {

/// Runs pieces that may share a call, and gives each one's request its rows of the outputs, or an error. Adds
/// the calls that succeed to `stats`.
void run_batch(Worker& worker, std::span<const Piece> pieces, RunnerStats& stats) noexcept;

/// A request keeps its first error.
void fail(Request& request, std::exception_ptr error) noexcept;

}  // namespace ferrule::runners
