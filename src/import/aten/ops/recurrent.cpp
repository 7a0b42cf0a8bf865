#include "ir/ops/recurrent.h"

#include <algorithm>

#include "import/aten/operators.h"
#include "import/common/formulas.h"
#include "ir/ops/matmul.h"

namespace ferrule::aten {
namespace {

using ir::Recurrent;

enum class Cell : uint8_t { kLstm, kGru, kTanh, kRelu };

/// Those of one direction of one layer. The biases and the projection may be absent.
struct Weights {
  Value input;
  Value feedback;
  Value input_bias;
  Value feedback_bias;
  Value projection;
};

Recurrent attributes_of(Cell cell, size_t directions) {
  Recurrent attributes;
  std::vector<ir::Function> each{{cell == Cell::kRelu ? UnaryKind::kRelu : UnaryKind::kTanh}};
  attributes.cell = CellKind::kSimple;
  if (cell == Cell::kLstm) {
    attributes.cell = CellKind::kLstm;
    each = {{UnaryKind::kSigmoid}, {UnaryKind::kTanh}, {UnaryKind::kTanh}};
  } else if (cell == Cell::kGru) {
    attributes.cell = CellKind::kGru;
    attributes.linear_before_reset = true;
    each = {{UnaryKind::kSigmoid}, {UnaryKind::kTanh}};
  }
  attributes.direction = directions == 2 ? Direction::kBoth : Direction::kForward;
  for (size_t i = 0; i < directions; ++i)
    attributes.activations.insert(attributes.activations.end(), each.begin(), each.end());
  return attributes;
}

/// From torch's order of gates, which is i, f, c, o or r, z, h, to the IR's.
Value reordered(Value rows, Cell cell) {
  if (cell != Cell::kLstm && cell != Cell::kGru) return rows;
  const Integers order = cell == Cell::kLstm ? Integers{0, 3, 1, 2} : Integers{1, 0, 2};
  const Size units =
      divide_evenly(rows.builder(), rows.extent(0), std::ssize(order), "{} rows do not make {} gates");
  Values gates;
  for (const int64_t gate : order) gates.push_back(slice(rows, 0, gate * units, units));
  return concat(gates, 0);
}

/// As ir::recurrent, with `state` the first h and, for an LSTM, the first c.
Values fused_layer(Cell cell, Value x, const Values& state, const std::vector<Weights>& directions) {
  const auto stacked = [&](Value Weights::*member) {
    Values parts;
    for (const Weights& weights : directions) {
      const Value zeros = full(x.builder(), {weights.input.extent(0)}, 0, x.dtype());
      parts.push_back(unsqueeze(reordered(weights.*member ? weights.*member : zeros, cell), {0}));
    }
    return concat(parts, 0);
  };
  Values inputs(Recurrent::kInputCount);
  inputs[Recurrent::kX] = x;
  inputs[Recurrent::kWeights] = stacked(&Weights::input);
  inputs[Recurrent::kFeedback] = stacked(&Weights::feedback);
  if (directions[0].input_bias || directions[0].feedback_bias)
    inputs[Recurrent::kBias] =
        ir::concat({stacked(&Weights::input_bias), stacked(&Weights::feedback_bias)}, 1);
  std::ranges::copy(state, inputs.begin() + Recurrent::kFirstH);
  return recurrent(inputs, attributes_of(cell, directions.size()));
}

/// One direction of an LSTM whose h is projected, for which the IR has no operator. Gives y [T, B, P], h and
/// c.
Values projected_pass(Value x, Value h, Value c, const Weights& weights, bool backwards) {
  const auto times = [](Value rows, Value matrix) { return matmul(rows, transpose(matrix, {1, 0})); };
  const Size units = c.extent(1);
  Value driven = times(x, weights.input);
  if (weights.input_bias) driven = driven + (weights.input_bias + weights.feedback_bias);
  driven = require_shape(driven, {x.extent(0), x.extent(1), 4 * units}, "the gates");
  h = require_shape(h, {x.extent(1), weights.projection.extent(0)}, "the first h");
  c = require_shape(c, {x.extent(1), units}, "the first c");
  const Value outputs = full(x.builder(), join({x.extent(0)}, h.shape()), 0, x.dtype());
  return carry_through(x.extent(0), {outputs, h, c}, [&](Value step, const Values& now) -> Values {
    const Value time = backwards ? size_scalar(x.builder(), x.extent(0) - 1) - step : step;
    const Value sums = gather(driven, time, 0) + times(now[1], weights.feedback);
    const auto gate = [&](int64_t index, UnaryKind kind = UnaryKind::kSigmoid) {
      return unary(slice(sums, 1, index * units, units), kind);
    };
    const Value next_c = gate(1) * now[2] + gate(0) * gate(2, UnaryKind::kTanh);
    const Value next_h = times(gate(3) * unary(next_c, UnaryKind::kTanh), weights.projection);
    return {scatter(now[0], next_h, {time}), next_h, next_c};
  });
}

Values projected_layer(Value x, const Values& state, const std::vector<Weights>& directions) {
  std::vector<Values> parts(3);
  for (size_t i = 0; i < directions.size(); ++i) {
    const auto mine = [&](Value both) { return pick(both, 0, static_cast<int64_t>(i)); };
    const Values results = projected_pass(x, mine(state[0]), mine(state[1]), directions[i], i == 1);
    for (size_t which = 0; which < parts.size(); ++which)
      parts[which].push_back(unsqueeze(results[which], {-3}));
  }
  return {concat(parts[0], -3), concat(parts[1], -3), concat(parts[2], -3)};
}

Values first_state(Call& c, Cell cell, int rank) {
  Values state = c.tensors("hx");
  if (cell == Cell::kLstm && state.size() != 2)
    fail("hx must hold h and c, but has {} tensors", state.size());
  for (const Value part : state) require_rank(part, rank, "hx");
  return state;
}

/// By layer, and then by direction.
std::vector<std::vector<Weights>> read_layers(Call& c, Cell cell) {
  const Values all = c.tensors("params");
  const int64_t count = c.integer("num_layers");
  const int64_t directions = c.flag("bidirectional") ? 2 : 1;
  const bool has_biases = c.flag("has_biases");
  const int64_t plain = has_biases ? 4 : 2;
  const bool is_possible = count >= 1 && count <= std::ssize(all);
  const bool projects =
      is_possible && cell == Cell::kLstm && std::ssize(all) == count * directions * (plain + 1);
  if (!is_possible || (!projects && std::ssize(all) != count * directions * plain))
    fail("{} parameters do not make {} layers", all.size(), count);
  std::vector<std::vector<Weights>> layers(static_cast<size_t>(count));
  auto next = all.begin();
  const auto take = [&](bool is_there) { return is_there ? *next++ : Value(); };
  for (std::vector<Weights>& layer : layers) {
    while (std::ssize(layer) < directions)
      layer.push_back({take(true), take(true), take(has_biases), take(has_biases), take(projects)});
  }
  return layers;
}

template <Cell kCell>
Item sequence(Call& c) {
  const std::vector<std::vector<Weights>> layers = read_layers(c, kCell);
  const bool trains = c.flag("train");
  if (c.real("dropout") != 0 && trains && layers.size() > 1)
    unsupported("dropout between layers is not supported: call eval() on the module before exporting it");
  const int64_t directions = std::ssize(layers[0]);
  const Values state = first_state(c, kCell, 3);
  for (const Value part : state)
    c.builder().require_equal(part.extent(0), std::ssize(layers) * directions,
                              "hx has {} rows, but the layers need {}");
  require_rank(c.tensor("input"), 3, "input");
  const int64_t time_axis = c.flag("batch_first") ? 1 : 0;
  Value x = move_axis(c.tensor("input"), time_axis, 0);
  std::vector<Values> last(state.size());
  for (const std::vector<Weights>& layer : layers) {
    Values first;
    for (const Value part : state)
      first.push_back(slice(part, 0, std::ssize(last[0]) * directions, directions));
    const Values results =
        layer[0].projection ? projected_layer(x, first, layer) : fused_layer(kCell, x, first, layer);
    x = reshape(move_axis(results[0], 1, 2), {x.extent(0), x.extent(1), directions * results[0].extent(3)});
    for (size_t i = 0; i < last.size(); ++i) last[i].push_back(results[1 + i]);
  }
  Values outputs{move_axis(x, 0, time_axis)};
  for (const Values& parts : last) outputs.push_back(concat(parts, 0));
  return outputs;
}

template <Cell kCell>
Item one_step(Call& c) {
  require_rank(c.tensor("input"), 2, "input");
  Values state = first_state(c, kCell, 2);
  for (Value& part : state) part = unsqueeze(part, {0});
  const Weights weights{c.tensor("w_ih"), c.tensor("w_hh"), c.optional_tensor("b_ih"),
                        c.optional_tensor("b_hh")};
  const Values results = fused_layer(kCell, unsqueeze(c.tensor("input"), {0}), state, {weights});
  if (kCell != Cell::kLstm) return squeeze(results[1], {0});
  return Values{squeeze(results[1], {0}), squeeze(results[2], {0})};
}

constexpr Row kRows[] = {
    {"aten::lstm.input(Tensor input, Tensor[] hx, Tensor[] params, bool has_biases, int num_layers, float "
     "dropout, bool train, bool bidirectional, bool batch_first)",
     sequence<Cell::kLstm>},
    {"aten::gru.input(Tensor input, Tensor hx, Tensor[] params, bool has_biases, int num_layers, float "
     "dropout, bool train, bool bidirectional, bool batch_first)",
     sequence<Cell::kGru>},
    {"aten::rnn_tanh.input(Tensor input, Tensor hx, Tensor[] params, bool has_biases, int num_layers, float "
     "dropout, bool train, bool bidirectional, bool batch_first)",
     sequence<Cell::kTanh>},
    {"aten::rnn_relu.input(Tensor input, Tensor hx, Tensor[] params, bool has_biases, int num_layers, float "
     "dropout, bool train, bool bidirectional, bool batch_first)",
     sequence<Cell::kRelu>},
    {"aten::lstm_cell(Tensor input, Tensor[] hx, Tensor w_ih, Tensor w_hh, Tensor? b_ih=None, Tensor? "
     "b_hh=None)",
     one_step<Cell::kLstm>},
    {"aten::gru_cell(Tensor input, Tensor hx, Tensor w_ih, Tensor w_hh, Tensor? b_ih=None, Tensor? "
     "b_hh=None)",
     one_step<Cell::kGru>},
    {"aten::rnn_tanh_cell(Tensor input, Tensor hx, Tensor w_ih, Tensor w_hh, Tensor? b_ih=None, Tensor? "
     "b_hh=None)",
     one_step<Cell::kTanh>},
    {"aten::rnn_relu_cell(Tensor input, Tensor hx, Tensor w_ih, Tensor w_hh, Tensor? b_ih=None, Tensor? "
     "b_hh=None)",
     one_step<Cell::kRelu>},
};

}  // namespace

extern constexpr Family kRecurrentFamily{"Recurrent layers", kRows};

}  // namespace ferrule::aten
