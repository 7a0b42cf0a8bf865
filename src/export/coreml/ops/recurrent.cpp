#include <algorithm>

#include "export/coreml/table.h"
#include "ir/ops/recurrent_products.h"

namespace ferrule::coreml {
namespace {

using ir::Recurrent;

bool is_plain_lstm(const Site& s) {
  const auto& op = s.op<Recurrent>();
  if (op.cell != CellKind::kLstm || op.clip > 0 || op.couple_input_forget || s.input(Recurrent::kLengths) ||
      s.input(Recurrent::kPeepholes))
    return false;
  for (size_t i = 0; i < op.activations.size(); ++i) {
    if (op.activations[i].kind != (i % 3 == 0 ? UnaryKind::kSigmoid : UnaryKind::kTanh)) return false;
  }
  for (const Recurrent::Input input : {Recurrent::kWeights, Recurrent::kFeedback, Recurrent::kBias}) {
    if (s.input(input) && s.input(input).constant() == nullptr) return false;
  }
  // An input's axis is never empty, but what a stream makes of it may be.
  const Size& length = s.input(Recurrent::kX).extent(0);
  return length.range().min > 0 || length.as_dimension() != nullptr;
}

/// y [T, B, H], the last h and the last c.
Values lstm_direction(const Site& s, int64_t direction) {
  const Shape rows = extents(s.node().output(), 2, 4);
  const Size& units = rows[1];
  const DType dtype = s.type().dtype;
  const auto mine = [&](Recurrent::Input input) { return pick(s.input(input), 0, direction); };
  const auto start = [&](Recurrent::Input input) {
    return s.input(input) ? mine(input) : full(s.builder(), rows, 0, dtype);
  };
  // From i, o, f, c to MIL's i, f, o, c.
  const auto reordered = [&](Value gates) {
    Values parts;
    for (const int gate : {0, 2, 1, 3}) parts.push_back(slice(gates, 0, gate * units, units));
    return concat(parts, 0);
  };
  const bool backwards = s.op<Recurrent>().direction == Direction::kReverse || direction == 1;
  const auto in_order = [&](Value sequence) { return backwards ? edge::flipped(s, sequence, 0) : sequence; };

  Value bias;
  if (s.input(Recurrent::kBias))
    bias = reordered(reduce(ReduceKind::kSum, reshape(mine(Recurrent::kBias), {2, 4 * units}), {0}, false));
  const Value x = s.input(Recurrent::kX);
  Values results =
      call_many(s.builder(), {{dtype, join({x.extent(0)}, rows)}, {dtype, rows}, {dtype, rows}}, "lstm",
                {{"x", in_order(x)},
                 {"initial_h", start(Recurrent::kFirstH)},
                 {"initial_c", start(Recurrent::kFirstC)},
                 {"weight_ih", reordered(mine(Recurrent::kWeights))},
                 {"weight_hh", reordered(mine(Recurrent::kFeedback))},
                 {"bias", bias},
                 {"direction", "forward"},
                 {"output_sequence", true},
                 {"recurrent_activation", "sigmoid"},
                 {"cell_activation", "tanh"},
                 {"activation", "tanh"}});
  results[0] = in_order(results[0]);
  return results;
}

Values as_lstm(const Site& s) {
  std::vector<Values> parts(s.node().outputs.size());
  for (int64_t direction = 0; direction < s.op<Recurrent>().directions(); ++direction) {
    const Values results = lstm_direction(s, direction);
    for (size_t i = 0; i < parts.size(); ++i) parts[i].push_back(unsqueeze(results[i], {-3}));
  }
  return {concat(parts[0], -3), concat(parts[1], -3), concat(parts[2], -3)};
}

Values recurrent_row(const Site& s) {
  // A single step is a formula with no loop, which every device can run.
  if (s.input(Recurrent::kX).extent(0) == 1) return {};
  if (is_plain_lstm(s)) return as_lstm(s);
  // MIL's gru has one bias, which cannot express a reset after the product.
  const auto& op = s.op<Recurrent>();
  return recurrent_loop(
      s.node().inputs, op, [&](size_t index, Value x) { return unary(x, op.activations[index]); },
      [&](Value x, Recurrent::Input weights, int64_t direction) {
        return matmul(x, transpose(pick(s.input(weights), 0, direction), {1, 0}));
      });
}

constexpr Row kRecurrentTable[] = {{"recurrent", recurrent_row}};

}  // namespace

constexpr std::span<const Row> kRecurrentRows = kRecurrentTable;

}  // namespace ferrule::coreml
