#include "stream/call.h"

namespace ferrule::stream {

using namespace ir;

namespace {

/// Returns its index among the graph's states. Its next value is still to be set.
size_t add_memory(Graph& graph, std::string name, Type type, std::optional<Tensor> initial) {
  const std::string stem = name;
  for (int number = 2; std::ranges::count(graph.input_names, name) > 0; ++number)
    name = fmt::format("{}_{}", stem, number);
  graph.states.push_back({graph.body.parameters.size(), graph.body.results.size(), std::move(initial)});
  graph.add_output("", graph.add_input(name, std::move(type)));
  return graph.states.size() - 1;
}

/// Where calls differ by more than their blocks, an empty state counts samples in the size of its first axis.
/// So every size is known before a call starts. Past the warm-up the count goes round with the strides.
Stretch count_samples(Builder& builder, const Schedule& schedule, const CallPlan& plan) {
  const int64_t warm_up = schedule.warm_up();
  const int64_t period = schedule.period();
  const bool keeps_phase = period == 1 || (plan.block.is_constant() && plan.block.constant() % period == 0);
  // The count 0 is then set aside for the first call.
  const int64_t spare = plan.memories ? 0 : 1;
  const int64_t largest = spare + warm_up + (keeps_phase && warm_up == 0 ? 0 : period - 1);
  if (largest == 0) return {0, 0, plan.block};

  Graph& graph = builder.graph();
  const std::string name = plan.state_prefix + "stream_phase";
  const Size count = graph.new_dimension(name, {0, largest});
  const Size from = largest == spare ? 0 : max(count - spare, 0);
  const Size to = from + plan.block;
  const Size next = select(less(to, warm_up), to, to - floor_div(to - warm_up, period) * period) + spare;
  const size_t state =
      add_memory(graph, name, {DType::kFloat32, {count, 0}}, Tensor(DType::kFloat32, {0, 0}, {}));
  graph.body.results[graph.states[state].output] =
      full(builder, {min(max(next, 0), largest), 0}, 0, DType::kFloat32);
  return {less(count, spare), from, to};
}

class Call final : public Emitter {
 public:
  Call(Builder& builder, const Stages& stages, const Schedule& schedule, const CallPlan& plan,
       const Stretch& stretch)
      : Emitter(builder, stages, schedule, stretch), plan_(plan) {}

  void name_input(size_t stage, const std::string& name) { input_names_[stage] = name; }

 private:
  Value operand(Value value) override { return value; }
  Shape shape_of(size_t stage, const Size& positions) const override {
    return stages()[stage].shape_with(positions);
  }

  Value recall(const MemoryKey& key, const Type& type) override {
    Graph& graph = builder().graph();
    // A state's extents are constants or dimensions, so any other formula becomes a dimension and a check.
    Type stored = type;
    for (Size& extent : stored.shape) {
      if (extent.is_constant() || extent.as_dimension() != nullptr) continue;
      const Size dimension = graph.new_dimension("", {0, extent.range().max});
      builder().require_equal(dimension, extent, "a history has the size {}, but the input needs {}");
      extent = dimension;
    }
    const bool has_initial = plan_.memories && plan_.memories->contains(key);
    states_[key] = add_memory(graph, name_for(key), stored,
                              has_initial ? std::optional(plan_.memories->at(key)) : std::nullopt);
    return assume_shape(graph.body.parameters.back(), type.shape);
  }

  void remember(const MemoryKey& key, Value next) override {
    Graph& graph = builder().graph();
    graph.body.results[graph.states[states_.at(key)].output] = next;
  }

  /// After the input or the node whose past it holds.
  std::string name_for(const MemoryKey& key) const {
    constexpr const char* kKinds[] = {"history", "h", "c"};
    const auto& origin = stages()[key.first].origin;
    std::string owner = origin ? (origin->name.empty() ? origin->op : origin->name) : "output";
    if (input_names_.contains(key.first)) owner = input_names_.at(key.first);
    return fmt::format("{}{}.{}", plan_.state_prefix, owner, kKinds[static_cast<size_t>(key.second)]);
  }

  const CallPlan& plan_;
  std::map<size_t, std::string> input_names_;
  std::map<MemoryKey, size_t> states_;
};

void replace_values(Values& values, const std::map<size_t, Value>& replacements) {
  for (Value& value : values) {
    if (value && replacements.contains(value.id())) value = replacements.at(value.id());
  }
}

void replace_inputs(Node& node, const std::map<size_t, Value>& replacements) {
  replace_values(node.inputs, replacements);
  for (Block& region : node.regions) {
    for (Node* inner : region.nodes) replace_inputs(*inner, replacements);
    replace_values(region.results, replacements);
  }
}

}  // namespace

void build_call(Builder& builder, Trace& trace, const Schedule& schedule, const CallPlan& plan) {
  Graph& graph = builder.graph();
  const Stages& stages = trace.stages();
  const size_t input_count = graph.input_names.size();
  const Stretch stretch = count_samples(builder, schedule, plan);
  Call call(builder, stages, schedule, plan, stretch);

  for (size_t i = 0; i < input_count; ++i) {
    if (trace.stage_of(graph.body.parameters[i]) == kNoStage) continue;
    const auto stage = static_cast<size_t>(trace.stage_of(graph.body.parameters[i]));
    const Stage& own = stages[stage];
    const Value block = graph.new_value({own.type.dtype, own.shape_with(plan.block)}, nullptr);
    graph.body.parameters[i] = block;
    const Size zeros = stretch.is_first * schedule.steps(stage, 0);
    call.name_input(stage, graph.input_names[i]);
    call.supply(stage,
                concat({full(builder, own.shape_with(zeros), 0, own.type.dtype), block}, own.layout.axis));
  }
  std::map<size_t, Value> last_states;
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    if (stages[stage].operands.empty()) continue;
    const Values outputs = call.emit(stage);
    for (size_t i = 1; i < outputs.size(); ++i)
      last_states[stages[stage].recurrent->outputs[i].id()] = outputs[i];
  }
  for (Node* node : trace.closing_nodes()) {
    replace_inputs(*node, last_states);
    builder.keep(node);
  }
  replace_values(graph.body.results, last_states);
  for (size_t i = 0; i < plan.outputs.size(); ++i) {
    if (plan.outputs[i] != kNoStage) graph.body.results[i] = call.piece(static_cast<size_t>(plan.outputs[i]));
  }
}

}  // namespace ferrule::stream
