// A slice that lies within one part of a concatenation is a slice of that part.
#include "passes/passes.h"

namespace ferrule::passes {

using namespace ir;

Value slice_through_concat(Rewriter& /*rewriter*/, const Node& node) {
  const auto* cut = node.as<Slice>();
  if (cut == nullptr || cut->step != 1) return {};
  const auto* joined = node.input(0).made_by<Concat>();
  if (joined == nullptr || joined->axis != cut->axis) return {};
  Size start = cut->start;
  for (const Value part : node.input(0).node()->inputs) {
    if (!is_nonnegative(start)) break;
    if (is_nonnegative(part.extent(cut->axis) - start - cut->count))
      return slice(part, cut->axis, start, cut->count);
    start = start - part.extent(cut->axis);
  }
  return {};
}

}  // namespace ferrule::passes
