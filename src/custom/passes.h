// Running users' passes.
#pragma once

#include "ferrule/custom.hpp"
#include "ir/builder.h"

namespace ferrule::custom {

/// Fails on one that has no name or rule, or follows no target-neutral rewrite.
void check_passes(std::span<const Pass> passes);

/// Runs those that follow `rewrite`, which is empty for the first.
void run_passes(ir::Graph& graph, std::span<const Pass> passes, std::string_view rewrite,
                const ir::Evaluator& evaluator);

/// A call of a user's operator, or of a program, claims an effect so that nothing folds or moves it. So this,
/// and not the removal of dead nodes, drops one that has no state and that nothing uses.
void remove_unused_calls(ir::Graph& graph);

}  // namespace ferrule::custom
