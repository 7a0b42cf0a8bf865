// The CPU backend's compile half.
#pragma once

#include <memory>

#include "backends/cpu/compile/precision.h"
#include "compile/weights.h"
#include "ir/builder.h"

namespace ferrule::cpu {

bool has_quantised_nodes(const ir::Graph& graph);

/// Gives products by constant integer weights to the narrow kernels, with the scaling around them.
void use_integer_kernels(ir::Graph& graph, const ir::Evaluator& evaluator, Precision precision);

/// Drops a trip from 8-bit codes to floats and back that only clips them: the product before it then clips.
void fold_code_bounds(ir::Graph& graph, const ir::Evaluator& evaluator);

/// Leaves only what the kernels take: 16-bit floats are computed in float32, and composites in other types
/// than float32 are decomposed.
void legalize(ir::Graph& graph, const ir::Evaluator& evaluator);

/// Moves biases, residuals and activations into the convolution or matrix product before them.
void fuse_epilogues(ir::Graph& graph, const ir::Evaluator& evaluator);

/// Rounds or quantises the float32 weights of large products.
void lower_precision(ir::Graph& graph, const ir::Evaluator& evaluator, Precision precision);

/// Joins a depthwise convolution with its neighbours, and moves a gate on channels into the next weights.
void chain_convolutions(ir::Graph& graph, const ir::Evaluator& evaluator);

/// Picks each value's layout and emits the steps. With `fuse`, elementwise operators are joined into chains,
/// and convolutions may take Winograd's formula.
std::unique_ptr<fb::MethodT> lower(ir::Graph& graph, Weights& weights, bool fuse);

}  // namespace ferrule::cpu
