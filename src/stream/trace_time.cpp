// The operators that work along time, as stages: padding, then windows, then a crop.
#include <limits>

#include "ir/ops/transforms.h"
#include "stream/even_steps.h"
#include "stream/trace.h"

namespace ferrule::stream {

using namespace ir;

namespace {

[[noreturn]] void needs_whole_signal(std::string_view reason) {
  unsupported("it needs the whole signal, since {}", reason);
}

Shape with_extent(Shape shape, int axis, const Size& extent) {
  shape[static_cast<size_t>(axis)] = extent;
  return shape;
}

/// The windows of a convolution or a pool, with the one along time replaced by one that gives `shape`.
template <class Windowed>
Windowed giving(Windowed op, int axis, const Shape& shape, int64_t skipped = 0) {
  Window& window = op.windows[static_cast<size_t>(axis - 2)];
  window.pad_before = skipped;
  window.pad_after = 0;
  window.count = shape[static_cast<size_t>(axis)];
  return op;
}

/// Whether `value` is `source`, or merely rearranges it.
bool comes_from(Value value, Value source) {
  std::set<size_t> seen;
  for (Values left{value}; !left.empty();) {
    if (left.back().is(source)) return true;
    const Node* node = left.back().node();
    left.pop_back();
    for (size_t i = 0; node != nullptr && i < node->inputs.size(); ++i) {
      const bool is_moved = node->op->only_moves(i) || node->as<Cast>() != nullptr;
      if (is_moved && node->input(i) && seen.insert(node->input(i).id()).second)
        left.push_back(node->input(i));
    }
  }
  return false;
}

/// Whether --state takes `last` round to `first`.
bool is_fed_back(const Graph& graph, Value last, Value first) {
  return first && std::ranges::any_of(graph.states, [&](const StatePair& pair) {
           return comes_from(first, graph.body.parameters[pair.input]) &&
                  comes_from(graph.body.results[pair.output], last);
         });
}

bool are_all_equal_to(Value lengths, const Size& extent) {
  while (lengths.made_by<Broadcast>() != nullptr || lengths.made_by<Reshape>() != nullptr ||
         lengths.made_by<Cast>() != nullptr) {
    lengths = lengths.node()->input(0);
  }
  const std::optional<Shape> known = known_sizes(lengths);
  return known && std::ranges::all_of(*known, [&](const Size& each) { return each == extent; });
}

/// Whether each position of a whole-numbered enlargement copies the one that it lies in.
bool only_repeats(const Resize& op) {
  if (op.kind != ResizeKind::kNearest) return false;
  if (op.coordinates == Coordinates::kAsymmetric || op.coordinates == Coordinates::kTfHalfPixelForNearest)
    return op.rounding == Rounding::kFloor;
  return op.rounding == Rounding::kHalfDown || op.rounding == Rounding::kHalfUp;
}

}  // namespace

int Trace::follow_along_time(const Node& node) {
  for (const Value input : node.inputs) {
    if (stage_of(input) != kNoStage && at(stage_of(input)).layout.is_merged())
      needs_whole_signal("it works along an axis into which time was merged");
  }
  if (node.as<Concat>() != nullptr) return follow_concat(node);
  if (const int source = stage_of(node.input(0)); source != kNoStage) {
    const int axis = at(source).layout.axis;
    if (node.as<Slice>() != nullptr) return follow_slice(node, source);
    if (node.as<Gather>() != nullptr) return follow_frames(node, source);
    if (node.as<Accumulate>() != nullptr) unsupported("a running total along time is not supported");
    if (node.as<Pad>() != nullptr) return follow_pad(node, source);
    if (node.as<Resize>() != nullptr && std::ranges::count(node.as<Resize>()->resized, axis) > 0)
      return follow_resize(node, source);
    if (node.as<Recurrent>() != nullptr && axis == 0) return follow_recurrent(node, source);
    if (node.as<Conv>() != nullptr && node.as<Conv>()->transposed && axis >= 2)
      return follow_transposed(node, source);
    if ((node.as<Conv>() != nullptr || node.as<Pool>() != nullptr) && axis >= 2)
      return follow_window(node, source);
  }
  needs_whole_signal("it combines or picks positions from anywhere on the time axis");
}

/// Gives the newest stage the type of the node that it stands for.
int Trace::retype(int stage, const Node& node) {
  Stage& own = stages_[static_cast<size_t>(stage)];
  own.type = type_of(node.output(), own.layout.axis);
  for (const Size& extent : own.type.shape)
    own.has_plain_batches &= extent.is_constant() || extent.as_dimension() != nullptr;
  return stage;
}

int Trace::pad_start(int source, int64_t count, PadKind kind, Value filling) {
  if (count <= 0) return crop(source, -count, 0);
  if (kind == PadKind::kWrap) needs_whole_signal("it pads the start with the end");
  Reach reach{.shift = -count};
  if (kind != PadKind::kConstant) reach.needed = kind == PadKind::kEdge ? 1 : count + 1;
  const int axis = at(source).layout.axis;
  const auto apply = [axis, count, kind](const Values& operands, const Shape& shape) {
    const Value x = operands[0];
    // This is `count` in the call that starts the stage, and 0 in the others.
    const Size added = shape[static_cast<size_t>(axis)] - x.extent(axis);
    if (added == 0) return x;
    if (kind == PadKind::kReflect) return concat({slice(x, axis, added, added, -1), x}, axis);
    Value start = operands[1] ? operands[1] : x.builder().scalar(0, x.dtype());
    if (kind == PadKind::kEdge) start = slice(x, axis, 0, min(x.extent(axis), 1));
    const Value padding =
        kind == PadKind::kEdge
            ? broadcast(slice(start, axis, 0, min(added, 1)), with_extent(shape, axis, added))
            : slice(broadcast(start, with_extent(shape, axis, count)), axis, 0, added);
    return concat({padding, x}, axis);
  };
  return add_like(source, reach, apply, {filling});
}

int Trace::follow_slice(const Node& node, int source) {
  const Slice& cut = *node.as<Slice>();
  const int64_t step = length_.number(cut.step, "its step");
  if (step < 1) needs_whole_signal("it runs backwards");
  if (length_.affects(cut.start) && cut.count.is_constant()) {
    needs_whole_signal(
        "it takes the signal's end: make all positions an output, or export the model with a fixed window");
  }
  const int64_t start = length_.number(cut.start, "its start");
  const Size rest = node.input(0).extent(cut.axis) - cut.start;
  const int64_t unread = length_.number(rest - (cut.count - 1) * step - 1, "what it crops from the end");
  // Part of that may be just the rest of a last step. Only a formula in the length can show it.
  constexpr int64_t kLongestRest = 4096;
  int64_t tail = -unread;
  for (int64_t spare = 1; !rest.is_constant() && spare < std::min(step, kLongestRest); ++spare) {
    if (cut.count == ceil_div(rest - unread + spare, step)) tail = spare - unread;
  }
  if (step == 1) return crop(source, start, tail);
  return add_like(source, {.shift = start, .stride = step, .tail = tail},
                  [axis = cut.axis, step](const Values& operands, const Shape& shape) {
                    return slice(operands[0], axis, 0, shape[static_cast<size_t>(axis)], step);
                  });
}

// An STFT, or an unfold, picks frames at even steps.
int Trace::follow_frames(const Node& node, int source) {
  const int axis = at(source).layout.axis;
  const Value indices = node.input(1);
  const std::optional<EvenSteps> places = even_steps(indices);
  if (node.as<Gather>()->axis != axis || !places || indices.rank() != 2 || places->first < 0 ||
      places->steps[0] < 1 || places->steps[1] < 0) {
    needs_whole_signal("what it picks are not frames at even steps");
  }
  const int64_t length = length_.number(indices.extent(1), "the length of its frames");
  const int64_t gap = places->steps[1];
  Reach reach{.shift = places->first, .span = (length - 1) * gap + 1, .stride = places->steps[0]};
  const Size fitting = floor_div(node.input(0).extent(axis) - reach.shift - reach.span, reach.stride) + 1;
  reach.tail = length_.number(indices.extent(0) - fitting, "what it crops from the end") * reach.stride;
  const auto apply = [axis, length, gap, hop = reach.stride](const Values& operands, const Shape& shape) {
    Builder& builder = operands[0].builder();
    const Value starts = unsqueeze(iota(builder, shape[static_cast<size_t>(axis)]), {1}) * hop;
    return gather(operands[0], starts + iota(builder, length) * gap, axis);
  };
  return retype(add_like(source, reach, apply), node);
}

int Trace::follow_pad(const Node& node, int source) {
  Pad others = *node.as<Pad>();
  const auto axis = static_cast<size_t>(at(source).layout.axis);
  const int64_t before = length_.number(std::exchange(others.before[axis], 0), "its padding at the start");
  const int64_t after = length_.number(std::exchange(others.after[axis], 0), "its padding at the end");
  if (length_.affects(others.sizes())) unsupported("its padding depends on the signal's length");
  const Value filling = plain(node.input(1)).value ? reshape(node.input(1), {}) : Value();
  const auto pad_others = [others](const Values& operands, const Shape& /*shape*/) {
    return operands[0].builder().add_one(others, operands);
  };
  const int padded = pad_start(source, before, others.kind, filling);
  const int stage = retype(add_like(padded, {.tail = after}, pad_others, {filling}), node);
  stages_.back().has_plain_batches &= constant_extents(others.sizes()).has_value();
  return stage;
}

int Trace::follow_concat(const Node& node) {
  const int axis = node.as<Concat>()->axis;
  const auto is_streamed = [&](Value part) { return stage_of(part) != kNoStage; };
  if (std::ranges::count_if(node.inputs, is_streamed) > 1)
    needs_whole_signal("it puts one part of the signal after another");
  const auto signal = std::ranges::find_if(node.inputs, is_streamed);
  int stage = stage_of(*signal);
  if (signal != node.inputs.begin()) {
    const Values parts(node.inputs.begin(), signal);
    for (const Value part : parts) plain(part);
    const Value start = concat(parts, axis);
    stage =
        pad_start(stage, length_.number(start.extent(axis), "what it puts first"), PadKind::kConstant, start);
  }
  Size tail = 0;
  for (auto part = signal + 1; part != node.inputs.end(); ++part) tail = tail + part->extent(axis);
  return crop(stage, 0, length_.number(tail, "what it puts last"));
}

int Trace::follow_window(const Node& node, int source) {
  const int axis = at(source).layout.axis;
  const auto* pooling = node.as<Pool>();
  const std::vector<Window>& windows = pooling != nullptr ? pooling->windows : node.as<Conv>()->windows;
  const Window& window = windows[static_cast<size_t>(axis - 2)];
  const int64_t before = length_.number(window.pad_before, "its padding at the start");
  Reach reach{.span = window.span(), .stride = window.stride};
  reach.tail = length_.number(window.pad_after, "its padding at the end");
  if (pooling == nullptr) {
    const auto apply = [op = *node.as<Conv>(), axis](const Values& operands, const Shape& shape) {
      return conv(operands[0], operands[1], operands[2], giving(op, axis, shape));
    };
    const int padded = pad_start(source, before, PadKind::kConstant);
    return retype(add_like(padded, reach, apply, {node.input(1), node.input(2)}), node);
  }

  if (pooling->with_places) needs_whole_signal("it gives the places of its maxima");
  if (pooling->round_up) reach.tail += std::min(window.stride, window.span()) - 1;
  const auto pooled = [&](int from, const Pool& op, Value filling) {
    const auto apply = [op, axis](const Values& operands, const Shape& shape) {
      return pool(operands[0], giving(op, axis, shape)).front();
    };
    return retype(add_like(pad_start(from, before, PadKind::kConstant, filling), reach, apply), node);
  };
  const DType dtype = node.output().dtype();
  if (pooling->kind == PoolKind::kMax)
    return pooled(source, *pooling, builder_.scalar(-std::numeric_limits<double>::infinity(), dtype));
  const int averages = pooled(source, *pooling, {});
  if (pooling->kind == PoolKind::kAverageWithPad || before <= 0) return averages;

  // The padding is not to count, so each average is divided by the share of its taps that are inside.
  const int ones = add_like(source, {}, [dtype](const Values& operands, const Shape& shape) {
    return full(operands[0].builder(), shape, 1, dtype);
  });
  const int shares = pooled(ones, *pooling, {});
  Stage quotient = at(averages);
  quotient.reach = {};
  quotient.operands = {{averages, {}}, {shares, {}}};
  quotient.apply = [](const Values& operands, const Shape& /*shape*/) { return operands[0] / operands[1]; };
  return add(std::move(quotient));
}

// An input adds to a stride's worth of outputs for the last time. The inputs before it that reach those are
// read again, so no partial sums are kept.
int Trace::follow_transposed(const Node& node, int source) {
  const int axis = at(source).layout.axis;
  const Window& window = node.as<Conv>()->windows[static_cast<size_t>(axis - 2)];
  const int64_t earlier = (window.span() - 1) / window.stride;
  const int64_t before = length_.number(window.pad_before, "its padding at the start");
  const int64_t after = length_.number(window.pad_after, "its padding at the end");
  const auto apply = [op = *node.as<Conv>(), axis, skipped = earlier * window.stride](const Values& operands,
                                                                                      const Shape& shape) {
    return conv(operands[0], operands[1], operands[2], giving(op, axis, shape, skipped));
  };
  const int spread =
      add_like(pad_start(source, earlier, PadKind::kConstant), {.span = earlier + 1, .repeat = window.stride},
               apply, {node.input(1), node.input(2)});
  return crop(retype(spread, node), before, window.span() - window.stride - after);
}

int Trace::follow_resize(const Node& node, int source) {
  const int axis = at(source).layout.axis;
  const Resize& op = *node.as<Resize>();
  const auto entry = static_cast<size_t>(std::ranges::find(op.resized, axis) - op.resized.begin());
  if (op.coordinates == Coordinates::kAlignCorners || op.coordinates == Coordinates::kCropAndResize)
    needs_whole_signal("it places its samples by the signal's end");
  if (op.kind == ResizeKind::kCubic) unsupported("cubic interpolation along time is not supported");
  const Size& old = node.input(0).extent(axis);
  const int64_t factor = length_.number(floor_div(op.extents[entry], old), "its factor");
  const Tensor* scales = node.input(1) ? node.input(1).constant() : nullptr;
  if (factor < 1 || length_.at_reference(op.extents[entry] - factor * old) != 0 ||
      (node.input(1) && (scales == nullptr || scales->reals()[entry] != static_cast<double>(factor)))) {
    unsupported("time can be resized only by a constant whole factor");
  }

  // Otherwise a position needs its neighbours, and past the start it takes the first.
  const int64_t halo = only_repeats(op) ? 0 : 1;
  const auto apply = [op, axis, entry, factor, halo](const Values& operands, const Shape& shape) {
    Resize piece = op;
    for (size_t i = 0; i < op.resized.size(); ++i)
      piece.extents[i] = shape[static_cast<size_t>(op.resized[i])];
    piece.extents[entry] = operands[0].extent(axis) * factor;
    const Value y = resize(operands[0], operands[1], {}, piece);
    return slice(y, axis, min(halo * factor, y.extent(axis)), shape[static_cast<size_t>(axis)]);
  };
  return retype(add_like(pad_start(source, halo, PadKind::kEdge),
                         {.span = 2 * halo + 1, .repeat = factor, .tail = halo}, apply, {node.input(1)}),
                node);
}

int Trace::follow_recurrent(const Node& node, int source) {
  if (node.as<Recurrent>()->direction != Direction::kForward) needs_whole_signal("it runs backwards");
  Values others(node.inputs.begin() + 1, node.inputs.end());
  Value& lengths = others[Recurrent::kLengths - 1];
  if (lengths && !are_all_equal_to(lengths, node.input(0).extent(0)))
    needs_whole_signal("it is told each sequence's length");
  lengths = {};
  const int stage = retype(add_like(source, {}, nullptr, others), node);
  stages_.back().recurrent = &node;
  size_t fed_back = 0;
  for (size_t output = 1; output < node.outputs.size(); ++output) {
    summaries_[node.outputs[output].id()] = &node;
    if (is_fed_back(builder_.graph(), node.outputs[output], node.input(Recurrent::kFirstH + output - 1)))
      ++fed_back;
  }
  if (fed_back > 0 && fed_back + 1 < node.outputs.size())
    fail("--state carries only one of its two states: name both, or neither");
  stages_.back().has_outer_state = fed_back > 0;
  return stage;
}

}  // namespace ferrule::stream
