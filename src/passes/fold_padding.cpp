// Zeros around a convolution's input become its own padding. A pool's padding is not zeros, so pools keep
// theirs.
#include "passes/passes.h"

namespace ferrule::passes {

using namespace ir;

Value fold_padding(Rewriter& /*rewriter*/, const Node& node) {
  const auto* attributes = node.as<Conv>();
  const auto* padding = node.input(0).made_by<Pad>();
  if (attributes == nullptr || attributes->transposed || padding == nullptr ||
      padding->kind != PadKind::kConstant)
    return {};
  const Node& pad = *node.input(0).node();
  if (pad.input(1) && uniform_value(pad.input(1)) != 0.0) return {};
  if (padding->before[0] != 0 || padding->after[0] != 0 || padding->before[1] != 0 || padding->after[1] != 0)
    return {};

  Conv padded = *attributes;
  size_t axis = 2;
  for (Window& window : padded.windows) {
    window.pad_before = window.pad_before + padding->before[axis];
    window.pad_after = window.pad_after + padding->after[axis];
    ++axis;
  }
  return conv(pad.input(0), node.input(1), node.input(2), padded);
}

}  // namespace ferrule::passes
