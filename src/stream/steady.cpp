#include "stream/steady.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "ir/ops.h"
#include "stream/stage.h"

namespace ferrule::stream {

using namespace ir;

namespace {

bool repeats_along(const Tensor& tensor, size_t axis) {
  const Tensor stored = tensor.compact();
  const int64_t extent = stored.shape()[axis];
  if (extent <= 1 || stored.count() == 0) return extent > 0;
  const Tensor early = stored.sliced(axis, 0, extent - 1, 1).dense();
  const Tensor late = stored.sliced(axis, 1, extent - 1, 1).dense();
  return std::memcmp(early.data(), late.data(), static_cast<size_t>(late.count()) * size_of(late.dtype())) ==
         0;
}

class SteadyValues {
 public:
  SteadyValues(SignalLength& length, const std::function<bool(Value)>& varies)
      : length_(length), varies_(varies) {}

  Value find(Value value, int axis) {
    const std::pair key(value.id(), axis);
    if (known_.contains(key)) return known_[key];
    if (++depth_ > kDeepestOperand)
      unsupported("an operand takes more than {} steps to compute", kDeepestOperand);
    const Value steady = derive(value, axis);
    --depth_;
    return known_[key] = steady;
  }

 private:
  Value derive(Value value, int axis) {
    if (value.extent(axis) == 1) return varies_(value) ? Value() : value;
    if (value.constant() != nullptr)
      return repeats_along(*value.constant(), static_cast<size_t>(axis)) ? slice(value, axis, 0, 1) : Value();
    if (value.node() == nullptr || value.node()->outputs.size() != 1) return {};
    const Node& node = *value.node();
    Shape shape = value.shape();
    shape[static_cast<size_t>(axis)] = 1;
    for (Size& extent : shape) extent = length_.settled(extent, "the shape of an operand");

    Values inputs = node.inputs;
    std::vector<bool> is_linked(inputs.size());
    for (const AxisLink& link : node.op->axes(node)) {
      if (link.output_axis != axis) continue;
      const auto input = static_cast<size_t>(link.input);
      if (is_linked[input] || (link.kind != AxisLink::Kind::kKept && !is_repeated_by(node, link))) return {};
      inputs[input] = find(inputs[input], link.input_axis);
      if (!inputs[input]) return {};
      is_linked[input] = true;
    }
    if (std::ranges::any_of(inputs, [&](Value input) { return input && varies_(input); })) return {};
    if (node.as<Broadcast>() != nullptr) return broadcast(inputs[0], shape);
    if (node.as<Resize>() != nullptr && node.as<Resize>()->resized == std::vector{axis})
      return node.as<Resize>()->coordinates != Coordinates::kCropAndResize ? find(inputs[0], axis) : Value();
    if (std::ranges::find(is_linked, true) == is_linked.end()) return {};
    if (node.as<Reshape>() != nullptr) return reshape(inputs[0], shape);
    if (const auto* cut = node.as<Slice>(); cut != nullptr && cut->axis == axis) return inputs[0];
    if (length_.affects(node.op->sizes())) return {};
    return value.builder().add(node.op, inputs).front();
  }

  /// Whether the output holds only what one position of the input does, though the axis is not simply kept.
  static bool is_repeated_by(const Node& node, const AxisLink& link) {
    return link.kind == AxisLink::Kind::kWindowed && node.as<Slice>() != nullptr;
  }

  SignalLength& length_;
  const std::function<bool(Value)>& varies_;
  std::map<std::pair<size_t, int>, Value> known_;
  int depth_ = 0;
};

}  // namespace

Value steady_value(Value value, int axis, SignalLength& length, const std::function<bool(Value)>& varies) {
  return SteadyValues(length, varies).find(value, axis);
}

Tensor without_repeats(Tensor tensor) {
  for (size_t axis = 0; axis < tensor.shape().size(); ++axis) {
    if (repeats_along(tensor, axis)) tensor = tensor.sliced(axis, 0, 1, 1);
  }
  return tensor.dense();
}

}  // namespace ferrule::stream
