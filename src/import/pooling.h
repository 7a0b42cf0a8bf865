// Appends sentence pooling to an encoder: the options `pool` and `normalize`.
#pragma once

#include <string_view>

#include "ferrule/compiler.hpp"
#include "ir/builder.h"

namespace ferrule {

inline constexpr const char* kPooledOutput = "sentence_embedding";

/// What was appended is kept in a method's origin, so that `check` can do the same to its reference. The keys
/// are this prefix and then "output", and those of "pool", "mask" and "normalize" that apply.
inline constexpr std::string_view kPoolingKeyPrefix = "pooling.";

/// Leaves kPooledOutput as the only output that is no state. Does nothing unless the options ask for it.
void append_pooling(ir::Graph& graph, const CompileOptions& options, const ir::Evaluator& evaluator);

}  // namespace ferrule
