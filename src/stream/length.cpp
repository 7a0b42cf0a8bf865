#include "stream/length.h"

#include <algorithm>

#include "ir/error.h"
#include "ir/ops/sizes.h"

namespace ferrule::stream {

using namespace ir;

namespace {

int id_of(const Size& length) { return length.is_constant() ? -1 : length.as_dimension()->id; }

}  // namespace

SignalLength::SignalLength(const Size& length, int64_t reference, int64_t other)
    : dependent_{id_of(length)}, reference_(id_of(length), reference), other_(id_of(length), other) {}

bool SignalLength::affects(const Size& size) const {
  std::vector<Dimension> dimensions;
  collect_dimensions(size, dimensions);
  return std::ranges::any_of(dimensions, [&](const Dimension& each) { return dependent_.contains(each.id); });
}

bool SignalLength::affects(const Shape& shape) const {
  return std::ranges::any_of(shape, [&](const Size& extent) { return affects(extent); });
}

bool SignalLength::affects(const Node& node) const {
  if (node.as<Check>() != nullptr && affects(node.as<Check>()->values)) return true;
  return affects(node.op->sizes()) ||
         std::ranges::any_of(node.outputs, [&](Value output) { return affects(output.shape()); });
}

Size SignalLength::settled(const Size& size, std::string_view what) {
  Size value = reference_(size);
  if (affects(value) || value != other_(size)) unsupported("{} depends on the signal's length", what);
  return value;
}

int64_t SignalLength::number(const Size& size, std::string_view what) {
  const Size value = settled(size, what);
  if (!value.is_constant()) unsupported("{} is known only at run time: fix it with --shape or --const", what);
  if (!is_moderate(value)) unsupported("{} is {}, which is too large", what, value.constant());
  return value.constant();
}

}  // namespace ferrule::stream
