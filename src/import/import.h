#pragma once

#include <memory>
#include <span>
#include <vector>

#include "ferrule/compiler.hpp"
#include "import/source_model.h"
#include "ir/builder.h"

namespace ferrule {

/// What --dim may call the time axis of any streamed input.
inline constexpr const char* kBlockDimension = "block";

/// Splits each file of several methods, as the functions below need it.
std::vector<Source> one_for_each_method(std::span<const Source> sources);

/// For a source of one method. `options` outlives the result.
std::unique_ptr<SourceModel> open_source(const Source& source, const CompileOptions& options);

/// One graph for each source, with a unique name, and with the options that shape a signature applied:
/// shapes, dims, constants, outputs, state and pooling. A state's input and output have the same type and
/// rank. Each extent of an input is a constant or a dimension. An error names its file.
///
/// A streamed input has its axis in Graph::input_timing, and on that axis the length of the whole signal.
std::vector<std::unique_ptr<ir::Graph>> import_models(std::span<const Source> sources,
                                                      const CompileOptions& options,
                                                      const ir::Evaluator& evaluator);

/// For a source that import_models() has taken, with options that may also name what only other models have.
std::unique_ptr<ir::Graph> import_again(const Source& source, const CompileOptions& options,
                                        const ir::Evaluator& evaluator);

}  // namespace ferrule
