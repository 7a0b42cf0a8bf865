#include "compile/ports.h"

#include <algorithm>

#include "ir/given_dimensions.h"
#include "ir/ops.h"

namespace ferrule {
namespace {

/// The value whose elements `value` merely rearranges or converts.
ir::Value source_of(ir::Value value) {
  while (value.node() != nullptr && !value.node()->inputs.empty() &&
         (value.node()->op->only_moves(0) || value.made_by<ir::Cast>() != nullptr)) {
    value = value.node()->input(0);
  }
  return value;
}

/// By value: the integers that the graph shows it may hold, as an index or as a value that it is compared
/// with.
std::map<size_t, ir::Range> find_samples(const ir::Graph& graph) {
  std::map<size_t, ir::Range> samples;
  const auto note_index = [&](ir::Value indices, const ir::Size& extent) {
    const int64_t last = std::max<int64_t>(extent.range().min, 1) - 1;
    const auto entry = samples.try_emplace(source_of(indices).id(), ir::Range{0, last}).first;
    entry->second = {0, std::min(entry->second.max, last)};
  };
  for_each_node(graph.body, [&](const ir::Node& node) {
    if (const auto* gather = node.as<ir::Gather>())
      note_index(node.input(1), node.input(0).extent(gather->axis));
    if (node.as<ir::Index>() != nullptr || node.as<ir::Scatter>() != nullptr) {
      const size_t first = node.as<ir::Index>() != nullptr ? 1 : 2;
      for (size_t i = first; i < node.inputs.size(); ++i)
        note_index(node.input(i), node.input(0).shape()[i - first]);
    }
    const auto* compare = node.as<ir::Compare>();
    for (size_t side = 0; compare != nullptr && compare->kind == CompareKind::kEqual && side < 2; ++side) {
      const ir::Value mode = source_of(node.input(side));
      const ir::Tensor* other = node.input(1 - side).constant();
      if (other == nullptr || other->count() == 0 || is_float(other->dtype())) continue;
      // A whole tensor compared with one number is a mask, which should not hold that number alone.
      const auto [least, most] = std::ranges::minmax(other->compact().integers());
      if (least < most || product(mode.shape()) == 1) samples.try_emplace(mode.id(), ir::Range{least, most});
    }
  });
  return samples;
}

/// The size that a dimension of a state has after a reset.
class InitialSizes {
 public:
  explicit InitialSizes(const ir::Graph& graph) : graph_(graph) {
    for (size_t i = 0; i < graph.body.parameters.size(); ++i) {
      if (std::ranges::count(graph.states, i, &ir::StatePair::input) == 0)
        of_inputs_.add(graph.body.parameters[i].shape());
    }
  }

  ir::Shape shape_of(const ir::StatePair& pair) const {
    ir::Shape shape = graph_.body.parameters[pair.input].shape();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis].as_dimension() == nullptr) continue;
      const bool starts_empty =
          pair.initial && pair.initial->shape().size() == shape.size() && pair.initial->shape()[axis] == 0;
      shape[axis] = starts_empty ? 0 : find(shape[axis], graph_.body.results[pair.output].shape()[axis]);
    }
    return shape;
  }

 private:
  ir::Size find(const ir::Size& dimension, const ir::Size& next) const {
    // An input sets it on each call, so this size shows only to a caller who reads the state first.
    if (of_inputs_.determine(dimension)) return 1;
    std::optional<ir::Size> required;
    for_each_node(graph_.body, [&](const ir::Node& node) {
      const ir::Atom* condition =
          node.as<ir::Check>() != nullptr ? node.as<ir::Check>()->condition.as_atom() : nullptr;
      for (size_t side = 0;
           !required && condition != nullptr && condition->kind == ir::AtomKind::kEqual && side < 2; ++side) {
        if (condition->operands[side] == dimension && of_inputs_.determine(condition->operands[1 - side]))
          required = condition->operands[1 - side];
      }
    });
    if (required) return *required;
    if (of_inputs_.determine(next)) return next;
    // A state that keeps its size, or takes that of what it is broadcast with, has a batch. One that grows is
    // a cache.
    const ir::Atom* atom = next.as_atom();
    return atom != nullptr &&
                   (atom->kind == ir::AtomKind::kDimension || atom->kind == ir::AtomKind::kBroadcast)
               ? 1
               : 0;
  }

  const ir::Graph& graph_;
  ir::GivenDimensions of_inputs_;
};

/// Gives an appended state and its next value their places in the concatenation's buffer.
void lay_out_append(const StateUpdate& update, const View& window, View& current, View& next, Plan& plan,
                    fb::StateT& state) {
  const int axis = update.order.front();
  const ir::Size offset = update.start * window.strides[static_cast<size_t>(axis)];
  current = {window.buffer, window.dtype, 0, current.shape, window.strides};
  next = {window.buffer, window.dtype, offset, next.shape, window.strides};
  state.order.assign(update.order.begin(), update.order.end());
  state.dropped = plan.sizes().add(offset * static_cast<int64_t>(size_of(window.dtype)));
}

void add_state(const ir::Graph& graph, const ir::StatePair& pair, const StateUpdate& update,
               const InitialSizes& initial, Plan& plan, Ports& ports) {
  const ir::Type& current = graph.body.parameters[pair.input].type();
  const ir::Type& next = graph.body.results[pair.output].type();
  const size_t index = plan.method().states.size();
  fb::StateT& state = *plan.method().states.emplace_back(std::make_unique<fb::StateT>());
  state.current = std::make_unique<fb::PortT>();
  state.next = std::make_unique<fb::PortT>();
  state.update = update.kind;
  View& parameter = ports.parameters[pair.input];
  View& result = ports.results[pair.output];
  parameter =
      plan.add_port(*state.current, graph.input_names[pair.input], current, fb::BufferKind::State, index);
  const fb::BufferKind kind = update.is_late ? fb::BufferKind::LateState : fb::BufferKind::NextState;
  const bool appends = update.kind == fb::StateUpdate::Append;
  View& window = ports.windows.emplace_back(plan.add_port(
      *state.next, graph.output_names[pair.output], appends ? update.changed.type() : next, kind, index));
  result = window;
  if (appends) {
    plan.describe_port(*state.next, graph.output_names[pair.output], next);
    window.strides = dense_strides(window.shape, update.order);
    result.shape = next.shape;
    lay_out_append(update, window, parameter, result, plan, state);
  } else if (update.kind == fb::StateUpdate::Patch && !update.changed) {
    parameter = window;
  }

  if (pair.initial) {
    const ir::Tensor compact = pair.initial->compact();
    state.initial =
        plan.add_tensor(plan.store(compact, ir::row_major(compact.shape().size())).broadcast(current.shape));
  }
  const ir::Shape first = initial.shape_of(pair);
  for (size_t axis = 0; axis < current.shape.size(); ++axis) {
    const ir::Dimension* dimension = current.shape[axis].as_dimension();
    if (dimension == nullptr) continue;
    const int size = plan.sizes().add(first[axis]);
    plan.method().dimensions[static_cast<size_t>(plan.sizes().add(*dimension))]->initial = size;
  }
}

std::unique_ptr<fb::TimingT> stored_timing(const std::map<std::string, ir::Timing>& timings,
                                           const std::string& name) {
  const auto found = timings.find(name);
  if (found == timings.end()) return nullptr;
  auto stored = std::make_unique<fb::TimingT>();
  stored->axis = found->second.axis;
  stored->positions = found->second.positions;
  stored->samples = found->second.samples;
  stored->receptive_field = found->second.receptive_field;
  stored->is_recurrent = found->second.is_recurrent;
  stored->latency = found->second.latency;
  stored->lead_in = found->second.lead_in;
  stored->period = found->second.period;
  return stored;
}

}  // namespace

void note_input_samples(ir::Graph& graph) {
  const std::map<size_t, ir::Range> samples = find_samples(graph);
  for (size_t i = 0; i < graph.input_names.size(); ++i) {
    const auto sample = samples.find(graph.body.parameters[i].id());
    if (sample != samples.end()) graph.input_samples[graph.input_names[i]] = sample->second;
  }
}

ir::Shape initial_shape(const ir::Graph& graph, const ir::StatePair& pair) {
  return InitialSizes(graph).shape_of(pair);
}

Ports add_ports(const ir::Graph& graph, const std::vector<StateUpdate>& updates, Plan& plan) {
  const ir::Block& body = graph.body;
  Ports ports{std::vector<View>(body.parameters.size()), std::vector<View>(body.results.size())};
  std::vector<bool> is_state(body.parameters.size());
  for (const ir::StatePair& pair : graph.states) is_state[pair.input] = true;
  const InitialSizes initial(graph);
  for (size_t i = 0; i < updates.size(); ++i)
    add_state(graph, graph.states[i], updates[i], initial, plan, ports);

  fb::MethodT& method = plan.method();
  const std::map<std::string, ir::Range>& samples = graph.input_samples;
  for (size_t i = 0; i < body.parameters.size(); ++i) {
    if (is_state[i]) continue;
    fb::PortT& port = *method.inputs.emplace_back(std::make_unique<fb::PortT>());
    ports.parameters[i] = plan.add_port(port, graph.input_names[i], body.parameters[i].type(),
                                        fb::BufferKind::Input, method.inputs.size() - 1);
    port.timing = stored_timing(graph.input_timing, port.name);
    const auto sample = samples.find(port.name);
    port.sample_min = sample != samples.end() ? sample->second.min : 0;
    port.sample_max = sample != samples.end() ? sample->second.max : 1;
  }
  for (size_t i = 0; i < body.results.size(); ++i) {
    if (ports.results[i].is_present()) continue;
    fb::PortT& port = *method.outputs.emplace_back(std::make_unique<fb::PortT>());
    ports.results[i] = plan.add_port(port, graph.output_names[i], body.results[i].type(),
                                     fb::BufferKind::Output, method.outputs.size() - 1);
    port.timing = stored_timing(graph.output_timing, port.name);
  }
  return ports;
}

}  // namespace ferrule
