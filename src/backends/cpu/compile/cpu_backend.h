// The CPU backend's compile half.
#pragma once

#include <memory>

#include "compile/weights.h"
#include "ir/builder.h"

namespace ferrule::cpu {

/// Leaves only what the kernels take: 16-bit floats are computed in float32, and composites in other types
/// than float32 are decomposed.
void legalize(ir::Graph& graph, const ir::Evaluator& evaluator);

/// Moves biases, residuals and activations into the convolution or matrix product before them.
void fuse_epilogues(ir::Graph& graph, const ir::Evaluator& evaluator);

/// Picks each value's layout and emits the steps. With `fuse`, elementwise operators are joined into chains.
std::unique_ptr<fb::MethodT> lower(ir::Graph& graph, Weights& weights, bool fuse);

}  // namespace ferrule::cpu
