#include "export/aten/table.h"
#include "ir/ops/recurrent_products.h"

namespace ferrule::edge {
namespace {

using ir::Recurrent;
using ScanBody = std::function<Values(const Values& carried, const Values& position)>;

/// As Scan describes it. A single step needs no region.
Values scan(const Values& first, const Values& sequences, const ScanBody& body) {
  ir::Builder& builder = first.front().builder();
  const Size& length = sequences.front().extent(0);
  Values position;
  if (length == 1) {
    for (const Value sequence : sequences) position.push_back(pick(sequence, 0, 0));
    Values results = body(first, position);
    for (Value& row : std::span(results).subspan(first.size())) row = unsqueeze(row, {0});
    return results;
  }
  Values carried;
  for (const Value x : first) carried.push_back(builder.graph().new_value(x.type(), nullptr));
  for (const Value x : sequences)
    position.push_back(builder.graph().new_value({x.dtype(), extents(x, 1, x.rank())}, nullptr));
  const auto joined = [](Values a, const Values& b) {
    a.insert(a.end(), b.begin(), b.end());
    return a;
  };
  ir::Block region = builder.region(joined(carried, position), [&] { return body(carried, position); });
  auto op = std::make_shared<Scan>();
  op->carried = first.size();
  for (const Value result : region.results) {
    const bool is_row = op->types.size() >= first.size();
    op->types.push_back({result.dtype(), join(is_row ? Shape{length} : Shape(), result.shape())});
  }
  return builder.add(std::move(op), joined(first, sequences), {std::move(region)});
}

/// One direction of a layer. The input's products are made for all positions at once, before the scan.
class Sweep {
 public:
  Sweep(const Site& s, int64_t direction)
      : s_(s), op_(s.op<Recurrent>()), direction_(direction), rows_(extents(s.node().output(), 2, 4)) {
    for (const Recurrent::Input input : {Recurrent::kWeights, Recurrent::kFeedback}) {
      const Size gates = s.input(input).extent(1);
      const Value bias = mine(Recurrent::kBias);
      Layer& layer = input == Recurrent::kWeights ? forward_ : feedback_;
      layer.weights = transpose(mine(input), {1, 0});
      if (bias) layer.bias = slice(bias, 0, input == Recurrent::kWeights ? 0 : gates, gates);
    }
  }

  /// y [T, B, H], the last h, and for an LSTM the last c.
  Values run() const {
    ir::Builder& builder = s_.builder();
    const Value x = s_.input(Recurrent::kX);
    const Size& length = x.extent(0);
    // torch cannot scan nothing, which a stream's call may hold. It then scans one position that is masked.
    const Size steps = length.as_dimension() != nullptr && !s_.portable_only() ? length : max(length, 1);
    Value lengths = steps == length ? Value() : size_scalar(builder, length);
    if (const Value given = s_.input(Recurrent::kLengths))
      lengths = unsqueeze(cast(given, DType::kInt64), {1});

    Values sequences{in_order(forward_(pad(x, Shape(3), {steps - length, 0, 0})))};
    if (lengths) sequences.push_back(in_order(positions(builder, steps, 0, 3) < lengths));
    Values first{start(Recurrent::kFirstH)};
    if (op_.cell == CellKind::kLstm) first.push_back(start(Recurrent::kFirstC));
    const Values last =
        scan(first, sequences, [&](const Values& now, const Values& at) { return step(now, at); });

    Values results{slice(in_order(last.back()), 0, 0, length)};
    for (size_t i = 0; i < first.size(); ++i)
      results.push_back(lengths ? where(lengths > 0, last[i], 0) : last[i]);
    return results;
  }

 private:
  struct Layer {
    Value weights;
    Value bias;

    Value operator()(Value x) const { return bias ? matmul(x, weights) + bias : matmul(x, weights); }
  };

  Value mine(Recurrent::Input input) const {
    return s_.input(input) ? pick(s_.input(input), 0, direction_) : Value();
  }
  Value start(Recurrent::Input input) const {
    return mine(input) ? assume_shape(mine(input), rows_) : full(s_.builder(), rows_, 0, s_.type().dtype);
  }
  Value in_order(Value sequence) const {
    return op_.direction == Direction::kReverse || direction_ == 1 ? flipped(s_, sequence, 0) : sequence;
  }

  /// The next carried values, and then y's row.
  Values step(const Values& now, const Values& position) const {
    // The layers add the biases, for all gates at once.
    Values inputs = s_.node().inputs;
    inputs[Recurrent::kBias] = {};
    Values next = recurrent_step(
        inputs, op_,
        [&](Value h, Recurrent::Input /*weights*/, int64_t /*direction*/) { return feedback_(h); },
        direction_, {position[0], now.front(), now.back()});
    next.resize(now.size());
    const Value is_live = position.size() > 1 ? position[1] : Value();
    const Value row = is_live ? where(is_live, next[0], 0) : next[0];
    for (size_t i = 0; i < now.size(); ++i)
      next[i] = assume_shape(is_live ? where(is_live, next[i], now[i]) : next[i], rows_);
    next.push_back(assume_shape(row, rows_));
    return next;
  }

  const Site& s_;
  const Recurrent& op_;
  int64_t direction_;
  Shape rows_;
  Layer forward_;
  Layer feedback_;
};

Values recurrent_row(const Site& s) {
  std::vector<Values> directions;
  for (int64_t i = 0; i < s.op<Recurrent>().directions(); ++i) directions.push_back(Sweep(s, i).run());
  Values outputs;
  for (size_t i = 0; i < s.node().outputs.size(); ++i) {
    Values parts;
    for (const Values& results : directions) parts.push_back(unsqueeze(results[i], {-3}));
    outputs.push_back(concat(parts, -3));
  }
  return outputs;
}

constexpr Row kRecurrentTable[] = {{"recurrent", recurrent_row}};

}  // namespace

constexpr std::span<const Row> kRecurrentRows = kRecurrentTable;

}  // namespace ferrule::edge
