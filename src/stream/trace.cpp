#include "stream/trace.h"

#include <cstdlib>
#include <numeric>

#include "ir/queries.h"
#include "stream/steady.h"

namespace ferrule::stream {

using namespace ir;

namespace {

constexpr int64_t kLongestPeriod = 1 << 20;
/// The schedule multiplies a number of samples by a rate, which this leaves room for in 64 bits.
constexpr int64_t kFurthestReach = int64_t{1} << 40;

Rate scaled(const Rate& rate, int64_t more, int64_t fewer) {
  const int64_t positions = saturating_mul(rate.positions, more);
  const int64_t samples = saturating_mul(rate.samples, fewer);
  const int64_t common = std::gcd(positions, samples);
  return {positions / common, samples / common};
}

const AxisLink* find_link(const AxisMap& links, size_t input, int axis) {
  const auto found = std::ranges::find_if(links, [&](const AxisLink& link) {
    return link.input == static_cast<int>(input) && link.input_axis == axis;
  });
  return found != links.end() ? &*found : nullptr;
}

/// Whether a node keeps each axis of open size, other than time, of one of its inputs.
bool keeps_batches(const Node& node, const AxisMap& links, size_t input, const Stage& source) {
  for (int axis = 0; axis < std::ssize(source.type.shape); ++axis) {
    if (axis == source.layout.axis || source.type.shape[static_cast<size_t>(axis)].is_constant()) continue;
    const AxisLink* link = find_link(links, input, axis);
    if (link == nullptr || link->kind != AxisLink::Kind::kKept) return false;
    if (node.output().extent(link->output_axis).is_constant()) return false;
  }
  return true;
}

Size extents_between(const Shape& shape, int from, int to) {
  return product({shape.begin() + from, shape.begin() + to});
}

/// Where time lies in `shape`, if `before` elements are outside it. The inner factor is left open.
std::optional<Layout> place_time(const Shape& shape, const Size& before, bool has_one_position) {
  Size outer = before;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const Size& extent = shape[static_cast<size_t>(axis)];
    if (has_one_position && outer == 1 && extent == 1) return Layout{axis};
    const std::optional<Size> rest = divide_exactly(outer, extent);
    if (!rest) return divide_exactly(extent, outer) ? std::optional(Layout{axis, outer}) : std::nullopt;
    outer = *rest;
  }
  return std::nullopt;
}

}  // namespace

Trace::Trace(Builder& builder, std::span<Node* const> nodes, SignalLength length)
    : builder_(builder), length_(std::move(length)) {
  const Graph& graph = builder.graph();
  for (size_t i = 0; i < graph.input_names.size(); ++i) {
    const auto timing = graph.input_timing.find(graph.input_names[i]);
    if (timing == graph.input_timing.end()) continue;
    Stage input;
    input.type = graph.body.parameters[i].type();
    input.layout.axis = timing->second.axis;
    stage_of_[graph.body.parameters[i].id()] = add(std::move(input));
  }
  for (Node* node : nodes) {
    builder.set_origin(node->origin);
    try {
      visit(*node);
    } catch (const Error& error) {
      throw within(node->origin ? node->origin->describe() + " cannot be streamed" : "cannot stream", error);
    }
  }
  builder.set_origin(nullptr);
}

int Trace::stage_of(Value value) const {
  const auto found = value ? stage_of_.find(value.id()) : stage_of_.end();
  return found != stage_of_.end() ? found->second : kNoStage;
}

void Trace::visit(Node& node) {
  const Values used = values_used_by(node);
  if (std::ranges::none_of(used, [&](Value value) { return stage_of(value) != kNoStage; })) {
    visit_unstreamed(node, used);
    return;
  }
  if (!node.regions.empty()) unsupported("the signal goes through a branch or a loop");
  for (const Value value : used) {
    const auto summary = summaries_.find(value.id());
    if (summary == summaries_.end()) continue;
    unsupported("it needs the whole signal, through the last state of {}",
                summary->second->origin->describe());
  }
  follow(node);
}

void Trace::visit_unstreamed(Node& node, const Values& used) {
  bool follows_length =
      length_.affects(node) || std::ranges::any_of(used, [&](Value x) { return varies(x); });
  for (const Block& region : node.regions)
    for_each_node(region, [&](const Node& inner) { follows_length |= length_.affects(inner); });
  const auto summary = std::ranges::find_if(used, [&](Value x) { return summaries_.contains(x.id()); });
  for (const Value output : node.outputs) {
    if (follows_length) varying_.insert(output.id());
    if (summary != used.end()) summaries_[output.id()] = summaries_.at(summary->id());
  }
  if (follows_length || summary != used.end()) {
    for (const Size& dimension : dimensions_bound_by(node)) length_.add_dependent(dimension);
  }
  // Such a node is dropped. So is a check on the length, since the stages make their own.
  if (follows_length) return;
  if (summary != used.end()) {
    closing_nodes_.push_back(&node);
  } else {
    builder_.keep(&node);
  }
}

void Trace::follow(const Node& node) {
  const AxisMap links = node.op->axes(node);
  const size_t first_new = stages_.size();
  if (node.as<Reshape>() != nullptr) {
    stage_of_[node.output().id()] = follow_reshape(node, stage_of(node.input(0)));
  } else if (!follow_kept(node, links)) {
    stage_of_[node.output().id()] = follow_along_time(node);
  }
  for (size_t input = 0; input < node.inputs.size(); ++input) {
    const int source = stage_of(node.input(input));
    if (source == kNoStage || keeps_batches(node, links, input, at(source))) continue;
    // Padding along time comes first, and is alike for all.
    if (stages_.size() > first_new) stages_.back().has_plain_batches = false;
    for (size_t i = first_new; i < stages_.size(); ++i)
      stages_[i].has_plain_batches &= stages_[i].reach.shift < 0;
  }
}

bool Trace::follow_kept(const Node& node, const AxisMap& links) {
  std::optional<Layout> layout;
  for (size_t input = 0; input < node.inputs.size(); ++input) {
    const int source = stage_of(node.input(input));
    if (source == kNoStage) continue;
    Layout own = at(source).layout;
    const AxisLink* link = find_link(links, input, own.axis);
    if (link == nullptr || link->kind != AxisLink::Kind::kKept) return false;
    own.axis = link->output_axis;
    if (layout && *layout != own)
      unsupported("it needs the whole signal, since it pairs each time with others");
    layout = own;
  }
  if (!layout) return false;

  Stage stage;
  // By operand: the axis along which it must be repeated to be as long as a piece.
  std::map<size_t, int> repeated;
  for (size_t input = 0; input < node.inputs.size(); ++input) {
    Value value = node.input(input);
    if (stage_of(value) != kNoStage) {
      stage.operands.push_back({stage_of(value), {}});
      continue;
    }
    for (const AxisLink& link : links) {
      if (link.input != static_cast<int>(input) || link.output_axis != layout->axis) continue;
      value = steady_value(value, link.input_axis, length_, [this](Value x) { return varies(x); });
      if (!value)
        unsupported("an operand changes along time, but does not come from an input that --stream names");
      if (!is_elementwise(node)) repeated[input] = link.input_axis;
    }
    stage.operands.push_back(plain(value));
  }
  const bool is_broadcast = node.as<Broadcast>() != nullptr;
  if (!is_broadcast && length_.affects(node.op->sizes())) unsupported("it depends on the signal's length");

  for (size_t output = 0; output < node.outputs.size(); ++output) {
    stage.layout = *layout;
    // Time is the layer's batch, and its last states have no axis for the steps.
    if (output > 0 && node.as<Recurrent>() != nullptr) stage.layout.axis = 1;
    stage.type = type_of(node.outputs[output], stage.layout.axis);
    stage.has_plain_batches = is_broadcast || constant_extents(node.op->sizes());
    stage.apply = [op = node.op, repeated, is_broadcast, output,
                   time = static_cast<size_t>(stage.layout.axis)](Values operands, const Shape& shape) {
      if (is_broadcast) return broadcast(operands[0], shape);
      for (const auto& [input, axis] : repeated) {
        Shape longer = operands[input].shape();
        longer[static_cast<size_t>(axis)] = shape[time];
        operands[input] = broadcast(operands[input], longer);
      }
      return operands[0].builder().add(op, operands)[output];
    };
    stage_of_[node.outputs[output].id()] = add(stage);
  }
  return true;
}

// The elements outside time must stay outside it. Those of one position may be regrouped: into several
// positions, or with those of its neighbours into one.
int Trace::follow_reshape(const Node& node, int source) {
  const Layout from = at(source).layout;
  const Shape old = at(source).type.shape;
  Shape shape = node.output().shape();
  for (Size& extent : shape) extent = length_.at_reference(extent);
  const Size before = extents_between(old, 0, from.axis) * from.outer;
  const Size old_step = extents_between(old, from.axis + 1, static_cast<int>(old.size())) * from.inner;
  const bool has_one_position = node.input(0).extent(from.axis) == from.outer * from.inner;
  std::optional<Layout> layout = has_one_position ? place_time(shape, before, true) : std::nullopt;
  if (!layout) layout = place_time(shape, before, false);
  // A window that has shrunk to one position may lose its axis. Positions then line up on a batch of one.
  const bool joins_batch =
      !layout && has_one_position && !from.is_merged() && !shape.empty() && shape[0] == 1;
  if (joins_batch) {
    Stage stage;
    stage.type = type_of(node.output(), 0);
    stage.operands = {{source, {}}};
    stage.apply = [axis = from.axis](const Values& operands, const Shape& piece) {
      return reshape(move_axis(operands[0], axis, 0), piece);
    };
    return add(std::move(stage));
  }
  if (!layout) unsupported("it needs the whole signal, since it leaves no axis for time");

  Stage stage;
  stage.type = type_of(node.output(), layout->axis);
  stage.layout = *layout;
  stage.operands = {{source, {}}};
  const Size new_step = extents_between(shape, layout->axis + 1, static_cast<int>(shape.size()));
  const std::optional<Size> more = divide_exactly(old_step, new_step);
  const std::optional<Size> fewer = divide_exactly(new_step, old_step);
  if (more && !more->is_constant()) {
    stage.layout.inner = *more;
  } else if (more) {
    stage.reach.repeat = more->constant();
  } else if (fewer && fewer->is_constant()) {
    stage.reach.stride = fewer->constant();
  } else if (old_step.is_constant() && new_step.is_constant() && new_step != 0) {
    const int64_t common = std::gcd(old_step.constant(), new_step.constant());
    stage.reach.repeat = old_step.constant() / common;
    stage.reach.stride = new_step.constant() / common;
  } else {
    unsupported("it mixes time with an axis whose size is open: fix that with --shape");
  }
  if (stage.reach.repeat < 1 || stage.reach.stride < 1) unsupported("the signal has no elements");
  stage.reach.span = stage.reach.stride;
  stage.apply = [](const Values& operands, const Shape& piece) { return reshape(operands[0], piece); };
  return add(std::move(stage));
}

Type Trace::type_of(Value value, int time_axis) {
  Type type = value.type();
  type.shape[static_cast<size_t>(time_axis)] = 0;
  for (Size& extent : type.shape) extent = length_.settled(extent, "the size of an axis other than time");
  return type;
}

Operand Trace::plain(Value value) const {
  if (value && stage_of(value) != kNoStage) unsupported("it needs the whole signal, as its weights");
  if (value && varies(value)) unsupported("an operand depends on the signal's length");
  return {kNoStage, value};
}

int Trace::add(Stage stage) {
  stage.origin = builder_.origin();
  std::optional<Rate> rate;
  for_each_source(stage, [&](size_t source) {
    const Rate& own = stages_[source].rate;
    if (rate && *rate != own) {
      unsupported("its operands have different rates: {}/{} and {}/{} positions to a sample", rate->positions,
                  rate->samples, own.positions, own.samples);
    }
    rate = own;
  });
  const Rate given = rate.value_or(Rate{});
  const Rate steps = scaled(given, 1, stage.reach.stride);
  stage.rate = scaled(steps, stage.reach.repeat, 1);
  period_ = std::lcm(period_, std::min(steps.samples, kLongestPeriod + 1));
  if (period_ > kLongestPeriod || stage.rate.positions > kLongestPeriod)
    unsupported("the strides so far multiply to more than {}", kLongestPeriod);
  const int64_t positions =
      std::abs(stage.reach.shift) + std::abs(stage.reach.span) + std::abs(stage.reach.tail);
  reach_ =
      saturating_add(reach_, saturating_mul(positions, ferrule::ceil_div(given.samples, given.positions)));
  if (reach_ > kFurthestReach)
    unsupported("the windows and the padding so far reach over more than {} samples", kFurthestReach);

  Shape batches = stage.shape_with(1);
  std::erase_if(batches, [](const Size& extent) { return extent.is_constant(); });
  stage.has_plain_batches &= std::ranges::all_of(batches, &Size::as_dimension) &&
                             stage.layout.outer.is_constant() && stage.layout.inner.is_constant();
  stages_.push_back(std::move(stage));
  return static_cast<int>(stages_.size()) - 1;
}

int Trace::add_like(int source, const Reach& reach, Apply apply, const Values& others) {
  Stage stage;
  stage.type = at(source).type;
  stage.layout = at(source).layout;
  stage.reach = reach;
  stage.operands = {{source, {}}};
  for (const Value value : others) stage.operands.push_back(plain(value));
  stage.apply = std::move(apply);
  return add(std::move(stage));
}

int Trace::crop(int source, int64_t start, int64_t tail) {
  if (start == 0 && tail == 0) return source;
  return add_like(source, {.shift = start, .tail = tail},
                  [](const Values& operands, const Shape& /*shape*/) { return operands[0]; });
}

}  // namespace ferrule::stream
