#include "export/aten/buffers.h"

#include <algorithm>
#include <utility>

#include "compile/compile_graph.h"
#include "compile/ports.h"
#include "export/aten/table.h"
#include "ir/given_dimensions.h"

namespace ferrule::edge {
namespace {

Shape capacity_of(Value state, const std::string& name) {
  const bool is_empty = product(state.shape()) == 0;
  Shape capacity;
  for (const Size& extent : state.shape()) {
    if (extent.range().max == kInt64Max && !is_empty) {
      unsupported(
          "the state {} is {}, but a buffer has a fixed size: bound {} with --dim, or fix it with --shape",
          in_quotes(name), state.type().to_string(), extent);
    }
    capacity.push_back(is_empty && !extent.is_constant() ? 1 : extent.range().max);
  }
  return capacity;
}

/// Makes the states of open size from their buffers, at the start of the graph.
class StateReader {
 public:
  StateReader(ir::Graph& graph, ir::Builder& builder) : graph_(graph), builder_(builder) {
    for (size_t i = 0; i < graph.body.parameters.size(); ++i) {
      if (std::ranges::count(graph.states, i, &ir::StatePair::input) == 0)
        bound_.add(graph.body.parameters[i].shape());
    }
  }

  /// `stored` holds its shape, or -1 for each axis before the first call.
  Value read(Value buffer, Value stored, const Shape& shape, const Shape& first, const std::string& name) {
    for (int axis = 0; axis < buffer.rank(); ++axis) {
      const Size& extent = shape[static_cast<size_t>(axis)];
      if (extent.is_constant()) continue;
      const Value last = pick(stored, 0, axis);
      if (bound_.determine(extent)) {
        require_everywhere(
            (last < 0) | equals(last, size_scalar(builder_, extent)),
            fmt::format("axis {} of the state {} does not fit the inputs", axis, in_quotes(name)));
        continue;
      }
      ir::ReadSize read;
      read.dimension = extent;
      const Value now = where(last < 0, size_scalar(builder_, first[static_cast<size_t>(axis)]), last);
      // Not through the builder, which would take two reads of one range for the same.
      ir::Node* node = graph_.new_node();
      node->op = std::make_shared<ir::ReadSize>(std::move(read));
      node->inputs = {now};
      node->outputs = {graph_.new_value({DType::kInt64, {0}}, node)};
      builder_.keep(node);
      bound_.add({extent});
    }
    return product(shape) == 0 ? full(builder_, shape, 0, buffer.dtype()) : assume_shape(buffer, shape);
  }

 private:
  ir::Graph& graph_;
  ir::Builder& builder_;
  ir::GivenDimensions bound_;
};

struct OpenState {
  ir::StatePair pair;
  Value value;
  Shape first;
  /// The place of the result that gives its next shape.
  size_t shape_output = 0;
};

void store(ir::Graph& graph, const OpenState& state) {
  const Value buffer = graph.body.parameters[state.pair.input];
  const Value next = graph.body.results[state.pair.output];
  Shape room;
  for (int axis = 0; axis < next.rank(); ++axis) room.push_back(buffer.extent(axis) - next.extent(axis));
  graph.body.results[state.shape_output] = shape_of(next);
  if (product(buffer.shape()) == 0) {
    graph.body.results[state.pair.output] = buffer;
    return;
  }
  for (const Size& spare : room) {
    next.builder().require_nonnegative(spare, fmt::format("the state {} grows past its bound",
                                                          in_quotes(graph.input_names[state.pair.input])));
  }
  graph.body.results[state.pair.output] = pad(next, Shape(room.size()), room);
}

}  // namespace

void replace_uses(ir::Block& block, Value old, Value better) {
  const auto replace = [&](Values& values) {
    std::ranges::replace_if(
        values, [&](Value x) { return x.is(old); }, better);
  };
  replace(block.results);
  for (ir::Node* node : block.nodes) {
    replace(node->inputs);
    for (ir::Block& region : node->regions) replace_uses(region, old, better);
  }
}

void fix_state_shapes(ir::Graph& graph) {
  std::vector<OpenState> open;
  for (const ir::StatePair& pair : graph.states) {
    const Value state = graph.body.parameters[pair.input];
    if (!constant_extents(state.shape())) open.push_back({pair, state, initial_shape(graph, pair)});
  }
  ir::Block rest{{}, std::exchange(graph.body.nodes, {}), graph.body.results};
  ir::Builder builder(graph, evaluate_constants);
  StateReader reader(graph, builder);
  for (OpenState& state : open) {
    const std::string name = graph.input_names[state.pair.input];
    const Value buffer = graph.new_value({state.value.dtype(), capacity_of(state.value, name)}, nullptr);
    graph.body.parameters[state.pair.input] = buffer;
    state.shape_output = rest.results.size();
    graph.states.push_back(
        {graph.body.parameters.size(), state.shape_output, ir::Tensor::from_integers({-1}, {})});
    const Value stored = graph.add_input(name + "_shape", {DType::kInt64, {buffer.rank()}});
    graph.add_output("", stored);
    rest.results.push_back(stored);
    replace_uses(rest, state.value, reader.read(buffer, stored, state.value.shape(), state.first, name));
  }
  for (ir::Node* node : rest.nodes) builder.keep(node);
  graph.body.results = rest.results;
  for (const OpenState& state : open) store(graph, state);
  for (const ir::StatePair& pair : graph.states) {
    Value& next = graph.body.results[pair.output];
    next = require_shape(next, graph.body.parameters[pair.input].shape(),
                         "the state " + in_quotes(graph.input_names[pair.input]));
  }
}

}  // namespace ferrule::edge
