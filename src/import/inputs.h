// A method's inputs: what the model declares, under the options `shapes`, `dims` and `constants`.
#pragma once

#include <string>
#include <vector>

#include "import/source_model.h"
#include "import/ties.h"

namespace ferrule {

/// The model's inputs, with a name such as input_0 for each dimension that has none.
std::vector<DeclaredInput> named_inputs(const SourceModel& model);

/// A number of its own for each axis, except for those whose name a state has: after a reset, the inputs give
/// it its size.
Ties loosest_ties(const SourceModel& model, const CompileOptions& options);

/// Adds the inputs that stay inputs to the builder's graph. Returns those, and the ones made constant. Axes
/// with a name that --shape gives share a dimension, whatever `ties` says.
std::vector<BoundInput> bind_inputs(const SourceModel& model, const CompileOptions& options, const Ties& ties,
                                    ir::Builder& builder);

}  // namespace ferrule
