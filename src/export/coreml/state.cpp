#include "export/coreml/state.h"

#include <algorithm>
#include <numbers>
#include <utility>

#include "compile/compile_graph.h"
#include "export/aten/buffers.h"
#include "export/coreml/table.h"

namespace ferrule::coreml {
namespace {

constexpr int kBase = kLargestWholeHalf;

struct Encoding {
  /// Of the names of the parts.
  std::vector<std::string_view> suffixes;
  Values (*encode)(Value x);
  Value (*decode)(const Values& parts);
};

Value power_of_two(Value exponent) { return binary(BinaryKind::kPow, 2, exponent); }

/// The high part is an integer, so that the split does not depend on how a device rounds to float16.
Values split_float(Value x) {
  constexpr double kTiny = 0x1p-100;
  constexpr int kLargestExponent = 127;
  constexpr int kHighBits = 10;
  x = cast(x, DType::kFloat32);
  const Value exponent =
      minimum(floor(log(maximum(abs(x), kTiny)) * std::numbers::log2e), kLargestExponent) - kHighBits;
  const Value scaled = x / power_of_two(exponent);
  const Value high = floor(scaled + 0.5);
  // The high part carries an infinity alone.
  return {high, where(abs(scaled) < 2 * kBase, scaled - high, 0), exponent};
}

Value join_float(const Values& parts) {
  const auto part = [&](size_t index) { return cast(parts[index], DType::kFloat32); };
  return (part(0) + part(1)) * power_of_two(part(2));
}

Values split_integer(Value x) {
  x = cast(x, DType::kInt32);
  const Value upper = x / kBase;
  const Value high = upper / kBase;
  return {high, upper - high * kBase, x - upper * kBase};
}

Value join_integer(const Values& parts) {
  const auto part = [&](size_t index) { return cast(parts[index], DType::kInt32); };
  return (part(0) * kBase + part(1)) * kBase + part(2);
}

Encoding encoding_of(DType dtype, bool in_halves) {
  if (size_of(dtype) == 1 || dtype == DType::kFloat16 || (is_float(dtype) && in_halves))
    return {{""}, [](Value x) { return Values{x}; }, [](const Values& parts) { return parts[0]; }};
  if (is_float(dtype)) return {{"_high", "_low", "_exponent"}, split_float, join_float};
  return {{"_high", "_middle", "_low"}, split_integer, join_integer};
}

bool starts_as_zeros(const ir::StatePair& pair) {
  return !pair.initial ||
         std::ranges::all_of(pair.initial->compact().reals(), [](double x) { return x == 0; });
}

/// Moves the ports that are not states to the front, and drops the others.
void keep_plain_ports(Values& values, std::vector<std::string>& names,
                      const std::vector<ir::StatePair>& states, size_t ir::StatePair::*side) {
  for (size_t i = values.size(); i-- > 0;) {
    if (std::ranges::count(states, i, side) == 0) continue;
    values.erase(values.begin() + static_cast<ptrdiff_t>(i));
    names.erase(names.begin() + static_cast<ptrdiff_t>(i));
  }
}

}  // namespace

void encode_states(ir::Graph& graph, bool in_halves) {
  if (graph.states.empty()) return;
  edge::fix_state_shapes(graph);
  const std::vector<ir::StatePair> states = std::exchange(graph.states, {});
  const std::vector<std::string> names = graph.input_names;
  ir::Block rest = std::exchange(graph.body, {graph.body.parameters, {}, {}});
  keep_plain_ports(graph.body.parameters, graph.input_names, states, &ir::StatePair::input);
  ir::Builder builder(graph, evaluate_constants);
  const auto add_part = [&](const std::string& name, const Shape& shape) {
    graph.states.push_back({graph.body.parameters.size()});
    return graph.add_input(name, {DType::kFloat16, shape});
  };

  Values next_parts;
  Value has_run;
  if (!std::ranges::all_of(states, starts_as_zeros)) {
    has_run = cast(reshape(add_part("has_run", {1}), {}), DType::kBool);
    next_parts.push_back(full(builder, {1}, 1, DType::kFloat16));
  }
  const auto held_as = [](Value x) { return x.rank() > kMostAxes ? Shape{product(x.shape())} : x.shape(); };
  for (const ir::StatePair& pair : states) {
    const Value state = rest.parameters[pair.input];
    Value now = full(builder, state.shape(), 0, state.dtype());
    if (product(state.shape()) != 0) {
      const Encoding encoding = encoding_of(state.dtype(), in_halves);
      Values parts;
      for (const std::string_view suffix : encoding.suffixes)
        parts.push_back(add_part(names[pair.input] + std::string(suffix), held_as(state)));
      now = reshape(cast(encoding.decode(parts), state.dtype()), state.shape());
      if (!starts_as_zeros(pair)) now = where(has_run, now, builder.constant(*pair.initial));
    }
    edge::replace_uses(rest, state, now);
  }
  for (ir::Node* node : rest.nodes) builder.keep(node);
  for (const ir::StatePair& pair : states) {
    const Value next = rest.results[pair.output];
    if (product(next.shape()) == 0) continue;
    for (const Value part : encoding_of(next.dtype(), in_halves).encode(reshape(next, held_as(next))))
      next_parts.push_back(cast(part, DType::kFloat16));
  }

  graph.body.results = rest.results;
  keep_plain_ports(graph.body.results, graph.output_names, states, &ir::StatePair::output);
  for (size_t i = 0; i < next_parts.size(); ++i) {
    graph.states[i].output = graph.body.results.size();
    graph.add_output("", next_parts[i]);
  }
}

}  // namespace ferrule::coreml
