// Sizes, checks and regions.
#include <algorithm>

#include "backends/cpu/compile/lowering.h"
#include "ir/queries.h"

namespace ferrule::cpu {

using namespace ir;

namespace {

using Bindings = std::vector<std::pair<Size, Size>>;

void lower_sizes(Lowering& lowering, const Node& node) {
  lowering.emit(fb::WriteSizesT(), {}, {lowering.write(node.output(), Layout::dense(node.output().rank()))},
                node.as<Sizes>()->elements);
}

void lower_read_size(Lowering& lowering, const Node& node) {
  const Size& dimension = node.as<ReadSize>()->dimension;
  lowering.plan().bind(dimension, *lowering.read(node.input(0)).reshaped({}));
  lowering.mark_bound({dimension});
}

void lower_check(Lowering& lowering, const Node& node) { lowering.plan().add_check(*node.as<Check>()); }

/// What each of `dimensions` comes to when `values` take the place of values of `types`.
Bindings match_dimensions(const Shape& dimensions, const std::vector<Type>& types, const Values& values) {
  Bindings bindings;
  for (size_t i = 0; i < types.size(); ++i) {
    for (size_t axis = 0; axis < types[i].shape.size(); ++axis) {
      if (std::ranges::count(dimensions, types[i].shape[axis]) > 0)
        bindings.emplace_back(types[i].shape[axis], values[i].shape()[axis]);
    }
  }
  return bindings;
}

void lower_if(Lowering& lowering, const Node& node) {
  const If& op = *node.as<If>();
  Plan& plan = lowering.plan();
  std::vector<View> places;
  for (const Value output : node.outputs)
    places.push_back(lowering.write(output, Layout::any(row_major(output.shape().size()))));
  const auto lower_branch = [&](const Block& branch) -> fb::SegmentT& {
    // A place whose size the branch settles is not there until the branch has run.
    lowering.lower(branch, op.new_dimensions.empty() ? places : std::vector<View>());
    plan.bind(match_dimensions(op.new_dimensions, op.types, branch.results));
    lowering.deliver(branch.results, places);
    return plan.end_segment();
  };

  fb::SegmentT& fork = plan.end_segment(lowering.read(node.input(0)));
  fb::SegmentT& end_of_then = lower_branch(node.regions[0]);
  fork.otherwise = plan.segment();
  lower_branch(node.regions[1]);
  end_of_then.next = plan.segment();
  lowering.mark_bound(op.new_dimensions);
}

bool changes(const Loop& op, const Size& extent) { return std::ranges::count(op.new_dimensions, extent) > 0; }

/// The concatenation that makes a result, if it only adds rows to the carried value. The runtime keeps the
/// contents of a buffer that grows, and grows it by a share of its size, so such a value costs no more than
/// its new rows.
const Node* find_append(const Lowering& lowering, const Loop& op, const Block& body, size_t index) {
  const Value result = body.results[index];
  const auto* concat = result.made_by<Concat>();
  if (concat == nullptr || concat->axis != 0 || !result.node()->input(0).is(body.parameters[index]) ||
      !lowering.has_one_use(result))
    return nullptr;
  const Shape& shape = op.types[index].shape;
  const auto is_changing = [&](const Size& extent) { return changes(op, extent); };
  return is_changing(shape[0]) && std::ranges::count_if(shape, is_changing) == 1 ? result.node() : nullptr;
}

/// Moves a pass's results into the carried buffers, which some of them may still be views of.
void carry(Lowering& lowering, const Loop& op, const Block& body, const std::vector<const Node*>& appends,
           const std::vector<View>& carried) {
  Plan& plan = lowering.plan();
  // The results' sizes are formulas over the loop's dimensions, so their new values wait in dimensions of
  // their own.
  Bindings to_waiting = match_dimensions(op.new_dimensions, op.types, body.results);
  Bindings from_waiting;
  for (auto& [dimension, value] : to_waiting) {
    from_waiting.emplace_back(dimension, lowering.graph().new_dimension(""));
    dimension = from_waiting.back().second;
  }
  std::vector<View> targets = carried;
  for (size_t i = 0; i < carried.size(); ++i) {
    if (appends[i] == nullptr) continue;
    const Size& rows = op.types[i].shape[0];
    const Size added = lowering.graph().new_dimension("");
    to_waiting.emplace_back(added, body.results[i].extent(0) - rows);
    targets[i] = carried[i].sliced(0, rows - added, added, 1);
  }
  plan.bind(to_waiting);

  std::vector<View> sources;
  for (size_t i = 0; i < carried.size(); ++i) {
    if (appends[i] != nullptr) {
      const View& saved = sources.emplace_back(
          plan.allocate({targets[i].dtype, targets[i].shape}, row_major(targets[i].shape.size())));
      Size start;
      for (const Value part : std::span(appends[i]->inputs).subspan(1)) {
        lowering.copy(lowering.read(part), saved.sliced(0, start, part.extent(0)));
        start = start + part.extent(0);
      }
      continue;
    }
    const View& source = sources.emplace_back(lowering.read(body.results[i]));
    if (source.is_same_as(carried[i]) && source.shape == carried[i].shape) continue;
    if (from_waiting.empty() && std::ranges::count(carried, source.buffer, &View::buffer) == 0) continue;
    Type type = op.types[i];
    for (const auto& [dimension, waiting] : from_waiting)
      std::ranges::replace(type.shape, dimension, waiting);
    const View saved = plan.allocate(type, row_major(type.shape.size()));
    lowering.copy(source, saved);
    sources.back() = saved;
  }
  plan.bind(from_waiting);
  for (size_t i = 0; i < carried.size(); ++i) lowering.copy(sources[i], targets[i]);
}

void lower_loop(Lowering& lowering, const Node& node) {
  const Loop& op = *node.as<Loop>();
  const Block& body = node.regions[0];
  Plan& plan = lowering.plan();
  std::vector<View> carried;
  for (size_t i = 0; i < op.types.size(); ++i) {
    carried.push_back(plan.allocate(op.types[i], row_major(op.types[i].shape.size())));
    lowering.define(body.parameters[i], carried[i]);
    lowering.define(node.outputs[i], carried[i]);
    lowering.mark_owner(body.parameters[i]);
  }
  plan.bind(match_dimensions(op.new_dimensions, op.types, node.inputs));
  lowering.deliver(node.inputs, carried);

  plan.end_segment();
  const int head = plan.segment();
  const int start = plan.time();
  fb::SegmentT& test = plan.end_segment(carried[0]);
  std::vector<const Node*> appends;
  Block rest = body;
  for (size_t i = 0; i < carried.size(); ++i)
    std::erase(rest.nodes, appends.emplace_back(find_append(lowering, op, body, i)));
  lowering.lower(rest);
  carry(lowering, op, body, appends, carried);
  plan.end_segment().next = head;
  test.otherwise = plan.segment();
  plan.keep_alive_through_loop(start);
}

}  // namespace

std::vector<const Node*> with_checks_first(const Block& block) {
  // A stage is a node that binds dimensions, the checks that waited for it, and the nodes up to the next.
  struct Stage {
    std::vector<const Node*> first;
    std::vector<const Node*> rest;
  };
  std::vector<Stage> stages(1);
  std::map<int, size_t> stage_of_dimension;
  for (const Node* node : block.nodes) {
    if (const auto* check = node->as<Check>()) {
      std::vector<Dimension> dimensions;
      collect_dimensions(check->condition, dimensions);
      for (const Size& value : check->values) collect_dimensions(value, dimensions);
      size_t stage = 0;
      for (const Dimension& each : dimensions) stage = std::max(stage, stage_of_dimension[each.id]);
      stages[stage].first.push_back(node);
    } else if (const Shape bound = dimensions_bound_by(*node); !bound.empty()) {
      for (const Size& each : bound) stage_of_dimension[each.as_dimension()->id] = stages.size();
      stages.push_back({{node}, {}});
    } else {
      stages.back().rest.push_back(node);
    }
  }
  std::vector<const Node*> nodes;
  for (const Stage& stage : stages) {
    nodes.insert(nodes.end(), stage.first.begin(), stage.first.end());
    nodes.insert(nodes.end(), stage.rest.begin(), stage.rest.end());
  }
  return nodes;
}

std::vector<Rule> control_rules() {
  return {{typeid(Sizes), lower_sizes},
          {typeid(ReadSize), lower_read_size},
          {typeid(Check), lower_check},
          {typeid(If), lower_if},
          {typeid(Loop), lower_loop}};
}

}  // namespace ferrule::cpu
