// Applies the options that shape a method's signature, to a model of any format.
#pragma once

#include <memory>
#include <span>

#include "import/source_model.h"

namespace ferrule {

/// Fails on an option that is malformed, or that names what none of the models has.
void check_options(const CompileOptions& options, std::span<const std::unique_ptr<SourceModel>> models);

/// A graph with the model's inputs, nodes, outputs and state.
std::unique_ptr<ir::Graph> build_method(SourceModel& model, const CompileOptions& options,
                                        const ir::Evaluator& evaluator);

}  // namespace ferrule
