#include "ir/ops/recurrent.h"

#include "ir/ops.h"
#include "ir/ops/recurrent_products.h"

namespace ferrule::ir {
namespace {

int64_t activation_count(CellKind cell) { return cell == CellKind::kSimple ? 1 : gate_count(cell) - 1; }

/// One direction of a recurrent node, in primitives.
class Pass {
 public:
  Pass(const Recurrent& op, const Node& node, const Activate& activate, const GateProducts& products,
       int64_t direction)
      : op_(op),
        node_(node),
        activate_(activate),
        products_(products),
        direction_(direction),
        units_(node.input(Recurrent::kFeedback).extent(2)) {}

  /// y [T, B, H], the last h and the last c.
  Values run() const {
    const Value x = node_.input(Recurrent::kX);
    Builder& builder = x.builder();
    const Value length = size_scalar(builder, x.extent(0));
    const Shape rows{x.extent(1), units_};
    const Value lengths = node_.input(Recurrent::kLengths)
                              ? unsqueeze(cast(node_.input(Recurrent::kLengths), DType::kInt64), {1})
                              : length;
    const auto start = [&](Recurrent::Input input) {
      return mine(input) ? assume_shape(mine(input), rows) : full(builder, rows, 0, x.dtype());
    };
    const bool backwards = op_.direction == Direction::kReverse || direction_ == 1;
    const Value sequence = products_ ? products_(x, Recurrent::kWeights, direction_) : x;

    const Values last =
        loop({length > 0, builder.scalar(0, DType::kInt64),
              full(builder, {x.extent(0), rows[0], rows[1]}, 0, x.dtype()), start(Recurrent::kFirstH),
              start(Recurrent::kFirstC)},
             [&](const Values& now) -> Values {
               const Value time = backwards ? length - 1 - now[1] : now[1];
               const Value is_live = time < lengths;
               const Values next = step(gather(sequence, time, 0), now[3], now[4]);
               return {now[1] + 1 < length, now[1] + 1, scatter(now[2], where(is_live, next[0], 0), {time}),
                       assume_shape(where(is_live, next[0], now[3]), rows),
                       assume_shape(where(is_live, next[1], now[4]), rows)};
             });
    return {last[2], where(lengths > 0, last[3], 0), where(lengths > 0, last[4], 0)};
  }

  /// The next h and c.
  Values step(Value x, Value h, Value c) const {
    const auto gate = [&](int64_t index) {
      return project(x, Recurrent::kWeights, index) + project(h, Recurrent::kFeedback, index);
    };
    if (op_.cell == CellKind::kSimple) return {activate(0, gate(0)), c};
    if (op_.cell == CellKind::kGru) {
      const Value update = activate(0, gate(0));
      const Value reset = activate(0, gate(1));
      const Value recalled = op_.linear_before_reset ? reset * project(h, Recurrent::kFeedback, 2)
                                                     : project(reset * h, Recurrent::kFeedback, 2);
      return {(1 - update) * activate(1, project(x, Recurrent::kWeights, 2) + recalled) + update * h, c};
    }
    const auto peeping = [&](int64_t index, Value cell) {
      return activate(0, node_.input(Recurrent::kPeepholes)
                             ? gate(index) + part(Recurrent::kPeepholes, index) * cell
                             : gate(index));
    };
    const Value input = peeping(0, c);
    const Value next =
        (op_.couple_input_forget ? 1 - input : peeping(2, c)) * c + input * activate(1, gate(3));
    return {peeping(1, next) * activate(2, next, false), next};
  }

 private:
  Value mine(Recurrent::Input input) const {
    return node_.input(input) ? pick(node_.input(input), 0, direction_) : Value();
  }
  Value part(Recurrent::Input input, int64_t gate) const {
    return slice(mine(input), 0, gate * units_, units_);
  }

  Value multiply(Value x, Recurrent::Input weights, int64_t gate) const {
    if (!products_) return matmul(x, transpose(part(weights, gate), {1, 0}));
    // The input's products are made before the loop. The builder reuses those of h from gate to gate.
    const Value all = weights == Recurrent::kWeights ? x : products_(x, weights, direction_);
    return slice(all, 1, gate * units_, units_);
  }

  Value project(Value x, Recurrent::Input weights, int64_t gate) const {
    const Value y = multiply(x, weights, gate);
    const int64_t first = weights == Recurrent::kFeedback ? gate_count(op_.cell) : 0;
    return node_.input(Recurrent::kBias) ? y + part(Recurrent::kBias, first + gate) : y;
  }

  Value activate(int64_t which, Value x, bool clips = true) const {
    if (clips && op_.clip > 0) x = unary(x, UnaryKind::kClamp, -op_.clip, op_.clip);
    return activate_(static_cast<size_t>(direction_ * activation_count(op_.cell) + which), x);
  }

  const Recurrent& op_;
  const Node& node_;
  const Activate& activate_;
  const GateProducts& products_;
  int64_t direction_;
  Size units_;
};

}  // namespace

std::string Recurrent::attributes() const {
  constexpr const char* kCells[] = {"lstm", "gru", "simple"};
  constexpr const char* kDirections[] = {"forward", "reverse", "both"};
  std::string text = fmt::format(
      "{} {} clip={}{}{}", kCells[static_cast<size_t>(cell)], kDirections[static_cast<size_t>(direction)],
      clip, linear_before_reset ? " linear_before_reset" : "", couple_input_forget ? " coupled" : "");
  for (const Function& activation : activations) text += " " + activation.to_string();
  return text;
}

std::vector<Type> Recurrent::infer(const Values& inputs, Builder& builder) const {
  const Value x = inputs[kX];
  require_float(x);
  if (x.rank() != 3) fail("the input must be [length, batch, features], not {}", to_string(x.shape()));
  if (std::ssize(activations) != directions() * activation_count(cell)) {
    fail("expected {} activations, not {}", directions() * activation_count(cell), activations.size());
  }
  const Size units = inputs[kFeedback].extent(-1);
  const Size rows = gate_count(cell) * units;
  const Shape state{directions(), x.extent(1), units};
  const std::pair<const char*, Shape> expected[kInputCount] = {
      {"input", x.shape()},
      {"weights", {directions(), rows, x.extent(2)}},
      {"recurrence weights", {directions(), rows, units}},
      {"bias", {directions(), 2 * rows}},
      {"lengths", {x.extent(1)}},
      {"initial h", state},
      {"initial c", state},
      {"peepholes", {directions(), 3 * units}}};
  for (size_t i = kWeights; i < kInputCount; ++i) {
    if (!inputs[i]) continue;
    const auto& [role, shape] = expected[i];
    const Type type{i == kLengths ? DType::kInt32 : x.dtype(), shape};
    if (inputs[i].dtype() != type.dtype || inputs[i].shape().size() != shape.size()) {
      fail("expected {} for the {}, not {}", type.to_string(), role, inputs[i].type().to_string());
    }
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      builder.require_equal(inputs[i].shape()[axis], shape[axis],
                            fmt::format("axis {} of the {} has size {{}}, but must have {{}}", axis, role));
    }
  }
  std::vector<Type> types{{x.dtype(), {x.extent(0), directions(), x.extent(1), units}}, {x.dtype(), state}};
  if (cell == CellKind::kLstm) types.push_back(types.back());
  return types;
}

AxisMap Recurrent::axes(const Node& node) const {
  AxisMap map{{kX, 1, 2}, {kX, 2, -1, AxisLink::Kind::kReduced}};
  for (const Input input : {kLengths, kFirstH, kFirstC}) {
    if (node.input(input)) map.push_back({static_cast<int>(input), input == kLengths ? 0 : 1, 2});
  }
  return map;
}

Size Recurrent::flops(const Node& node) const {
  return 2 * gate_count(cell) * product(node.output().shape()) *
         (node.input(kX).extent(2) + node.output().extent(3));
}

Values Recurrent::decompose(const Node& node) const {
  return recurrent_loop(node.inputs, *this,
                        [this](size_t index, Value x) { return unary(x, activations[index]); });
}

Values recurrent_loop(Values inputs, const Recurrent& attributes, const Activate& activate) {
  return recurrent_loop(std::move(inputs), attributes, activate, nullptr);
}

Values recurrent_loop(Values inputs, const Recurrent& attributes, const Activate& activate,
                      const GateProducts& products) {
  inputs.resize(Recurrent::kInputCount);
  const Node node{nullptr, std::move(inputs)};
  std::vector<Values> parts(attributes.infer(node.inputs, node.input(0).builder()).size());
  for (int64_t which = 0; which < attributes.directions(); ++which) {
    const Values results = Pass(attributes, node, activate, products, which).run();
    for (size_t i = 0; i < parts.size(); ++i) parts[i].push_back(unsqueeze(results[i], {-3}));
  }
  Values outputs;
  for (const Values& each : parts) outputs.push_back(concat(each, -3));
  return outputs;
}

Values recurrent_step(Values inputs, const Recurrent& attributes, const GateProducts& products,
                      int64_t direction, const Values& now) {
  const Node node{nullptr, std::move(inputs)};
  const Activate activate = [&](size_t index, Value x) { return unary(x, attributes.activations[index]); };
  return Pass(attributes, node, activate, products, direction).step(now[0], now[1], now[2]);
}

Values recurrent(Values inputs, const Recurrent& attributes) {
  inputs.resize(Recurrent::kInputCount);
  if (!inputs[Recurrent::kX] || !inputs[Recurrent::kWeights] || !inputs[Recurrent::kFeedback])
    fail("the input or its weights are missing");
  Builder& builder = inputs[0].builder();
  return builder.add(std::make_shared<Recurrent>(attributes), std::move(inputs));
}

}  // namespace ferrule::ir
