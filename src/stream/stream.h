// Turns a model of a whole signal into one that takes it block by block.
//
// trace.h follows the time axis through the operators' axis maps, and gives a list of stages. schedule.h
// works out how many positions of each stage are complete after any number of samples. emit.h builds the
// graph that takes every stage from one such number to the next.
#pragma once

#include <string>

#include "ferrule/compiler.hpp"
#include "ir/builder.h"

namespace ferrule::stream {

/// Streams the inputs that the importer listed in Graph::input_timing, if there are any. `options` gives the
/// size of a block. The names of the states that are added start with `state_prefix`.
void convert(ir::Graph& graph, const CompileOptions& options, const std::string& state_prefix,
             const ir::Evaluator& evaluator);

}  // namespace ferrule::stream
