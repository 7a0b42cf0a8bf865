#pragma once

#include "passes/rewriter.h"

namespace ferrule::batching {

/// A rule that folds tensors of one value, whatever their size, and indices that leave elements in place. A
/// mask of all ones vanishes under it. It holds only where no extent is 0.
ir::Value fold_uniform(passes::Rewriter& rewriter, const ir::Node& node);

/// The one value that fills a constant, or a broadcast of one.
std::optional<double> filling_of(ir::Value x);

}  // namespace ferrule::batching
