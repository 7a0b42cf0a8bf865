#include "passes/passes.h"

namespace ferrule::passes {

std::span<const Pass> all_passes() {
  // Patterns are recognised after arithmetic has one spelling, and before their constants are folded away.
  static constexpr Pass kPasses[] = {
      {"simplify_arithmetic", simplify_arithmetic},
      {"defer_broadcasts", defer_broadcasts},
      {"scatter_to_concat", scatter_to_concat},
      {"slice_through_concat", slice_through_concat},
      {"recognize_activations", recognize_activations},
      {"recognize_norms", recognize_norms},
      {"unflatten_products", unflatten_products},
      {"recognize_attention", recognize_attention},
      {"fold_into_norm", fold_into_norm},
      {"weights_to_the_right", weights_to_the_right},
      {"batched_weights_to_conv", batched_weights_to_conv},
      {"collapse_views", collapse_views},
      {"fold_into_conv", fold_into_conv},
      {"fold_padding", fold_padding},
  };
  return kPasses;
}

}  // namespace ferrule::passes
