// W x = (x' W')'. With few columns in x, that puts the long side of the product along the vectors, and lets a
// backend pack the weights ahead of time.
#include "passes/passes.h"

namespace ferrule::passes {

using namespace ir;

Value weights_to_the_right(Rewriter& /*rewriter*/, const Node& node) {
  constexpr int64_t kMostColumns = 8;
  if (node.as<MatMul>() == nullptr || node.output().dtype() != DType::kFloat32) return {};
  const Value weights = node.input(0);
  const Value x = node.input(1);
  if (weights.constant() == nullptr || x.constant() != nullptr) return {};
  const auto* turned = x.made_by<Transpose>();
  const bool was_rows = turned != nullptr && turned->order[turned->order.size() - 2] == x.rank() - 1;
  const bool is_thin = is_nonnegative(Size(kMostColumns) - x.extent(-1)) &&
                       is_nonnegative(weights.extent(-2) - x.extent(-1) - 1);
  if (!was_rows && !is_thin) return {};
  return move_axis(matmul(move_axis(x, -1, -2), move_axis(weights, -1, -2)), -1, -2);
}

}  // namespace ferrule::passes
