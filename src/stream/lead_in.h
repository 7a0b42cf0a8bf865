#pragma once

#include <optional>

#include "stream/emit.h"

namespace ferrule::stream {

/// What the stages remember after the zeros before the signal. Each is to be broadcast to its state's shape,
/// and one that is left out is zeros.
using Memories = std::map<MemoryKey, ir::Tensor>;

/// Runs the zeros through the stages. Gives nothing if what they leave depends on what only a call brings.
std::optional<Memories> run_lead_in(const Stages& stages, const Schedule& schedule,
                                    const ir::Evaluator& evaluator);

}  // namespace ferrule::stream
