// The rewrites that suit every target. Each keeps the weights plain.
#pragma once

#include <span>

#include "passes/rewriter.h"

namespace ferrule::passes {

ir::Value simplify_arithmetic(Rewriter& rewriter, const ir::Node& node);
ir::Value defer_broadcasts(Rewriter& rewriter, const ir::Node& node);
ir::Value scatter_to_concat(Rewriter& rewriter, const ir::Node& node);
ir::Value slice_through_concat(Rewriter& rewriter, const ir::Node& node);
ir::Value recognize_activations(Rewriter& rewriter, const ir::Node& node);
ir::Value recognize_norms(Rewriter& rewriter, const ir::Node& node);
ir::Value fold_into_norm(Rewriter& rewriter, const ir::Node& node);
ir::Value unflatten_products(Rewriter& rewriter, const ir::Node& node);
ir::Value recognize_attention(Rewriter& rewriter, const ir::Node& node);
ir::Value weights_to_the_right(Rewriter& rewriter, const ir::Node& node);
ir::Value batched_weights_to_conv(Rewriter& rewriter, const ir::Node& node);
ir::Value collapse_views(Rewriter& rewriter, const ir::Node& node);
ir::Value fold_into_conv(Rewriter& rewriter, const ir::Node& node);
ir::Value fold_padding(Rewriter& rewriter, const ir::Node& node);

struct Pass {
  const char* name;
  ir::Value (*rule)(Rewriter&, const ir::Node&);
};

/// All of them, in the order in which they run.
std::span<const Pass> all_passes();

/// Replaces each composite that `declines` picks with its decomposition, until none is left.
void decompose(ir::Graph& graph, const ir::Evaluator& evaluator,
               const std::function<bool(const ir::Node&)>& declines);

}  // namespace ferrule::passes
