// A method's inputs: what the model declares, under the options `shapes`, `dims` and `constants`.
#pragma once

#include <string>
#include <vector>

#include "import/source_model.h"

namespace ferrule {

/// The model's inputs, with a name such as input_0 for each dimension that has none.
std::vector<DeclaredInput> named_inputs(const SourceModel& model);

/// Adds the inputs that stay inputs to the builder's graph. Returns those, and the ones made constant.
std::vector<BoundInput> bind_inputs(const SourceModel& model, const CompileOptions& options,
                                    ir::Builder& builder);

}  // namespace ferrule
