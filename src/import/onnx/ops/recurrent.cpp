#include <algorithm>

#include "import/onnx/ops/common.h"
#include "import/onnx/ops/quantisation.h"
#include "ir/ops/recurrent_products.h"

namespace ferrule::onnx {
namespace {

using ir::Recurrent;

struct Activation {
  std::string_view name;
  /// With the parameters' defaults.
  ir::Function function;
  int parameters = 0;
  /// For those that the IR has no Function for.
  Value (*formula)(Value x, float alpha, float beta) = nullptr;

  Value operator()(Value x) const {
    return formula != nullptr ? formula(x, function.alpha, function.beta) : unary(x, function);
  }
};

Value affine(Value x, float alpha, float beta) { return alpha * x + beta; }
Value scaled_tanh(Value x, float alpha, float beta) { return alpha * unary(beta * x, UnaryKind::kTanh); }
Value threshold(Value x, float alpha, float /*beta*/) { return where(x >= alpha, x, 0); }
Value soft_sign(Value x, float /*alpha*/, float /*beta*/) { return x / (1 + abs(x)); }

constexpr Activation kActivations[] = {
    {"sigmoid", {UnaryKind::kSigmoid}},
    {"tanh", {UnaryKind::kTanh}},
    {"relu", {UnaryKind::kRelu}},
    {"softplus", {UnaryKind::kSoftplus}},
    {"leakyrelu", {UnaryKind::kLeakyRelu, 0.01F}, 1},
    {"elu", {UnaryKind::kElu, 1}, 1},
    {"hardsigmoid", {UnaryKind::kHardSigmoid, 0.2F, 0.5F}, 2},
    {"affine", {UnaryKind::kIdentity, 1, 0}, 2, affine},
    {"scaledtanh", {UnaryKind::kIdentity, 1, 1}, 2, scaled_tanh},
    {"thresholdedrelu", {UnaryKind::kIdentity, 1}, 1, threshold},
    {"softsign", {}, 0, soft_sign},
};

const Activation& find_activation(std::string_view name) {
  const auto same_letter = [](char given, char lower) {
    return given == lower || given + ('a' - 'A') == lower;
  };
  for (const Activation& activation : kActivations) {
    if (std::ranges::equal(name, activation.name, same_letter)) return activation;
  }
  unsupported("the activation {} is not known", in_quotes(name));
}

/// Each function that has parameters takes the next from their lists.
std::vector<Activation> read_activations(Node& n, const std::vector<std::string_view>& defaults,
                                         size_t directions) {
  std::vector<std::string_view> names = n.texts("activations");
  const size_t needed = defaults.size() * directions;
  if (names.empty()) {
    for (size_t i = 0; i < needed; ++i) names.push_back(defaults[i % defaults.size()]);
  }
  // The specification's own default for RNN lists two, whatever the direction.
  if (needed == 1 && names.size() == 2) names.pop_back();
  if (names.size() != needed) fail("there are {} activations, but {} are needed", names.size(), needed);

  const std::vector<double> alphas = n.reals("activation_alpha");
  const std::vector<double> betas = n.reals("activation_beta");
  auto alpha = alphas.begin();
  auto beta = betas.begin();
  std::vector<Activation> activations;
  for (const std::string_view name : names) {
    Activation& added = activations.emplace_back(find_activation(name));
    if (added.parameters > 0 && alpha != alphas.end()) added.function.alpha = static_cast<float>(*alpha++);
    if (added.parameters > 1 && beta != betas.end()) added.function.beta = static_cast<float>(*beta++);
  }
  return activations;
}

Values time_major_layer(const Values& inputs, Recurrent attributes,
                        const std::vector<Activation>& activations, const ir::GateProducts& products) {
  for (const Activation& activation : activations) attributes.activations.push_back(activation.function);
  if (!products &&
      std::ranges::none_of(activations, [](const Activation& each) { return each.formula != nullptr; }))
    return recurrent(inputs, attributes);
  return recurrent_loop(
      inputs, attributes, [&](size_t index, Value x) { return activations[index](x); }, products);
}

/// In place of quantised weights [R, I, G * H]: a value of the shape and type that plain ones have.
Value stand_in(Value weights) {
  require_rank(weights, 3, "the weights");
  return full(weights.builder(), {weights.extent(0), weights.extent(2), weights.extent(1)}, 0,
              DType::kFloat32);
}

Values layer(Node& n, Recurrent attributes, const std::vector<std::string_view>& default_activations,
             const ir::GateProducts& products = nullptr) {
  attributes.direction = n.choice<Direction>("direction", {{"forward", Direction::kForward},
                                                           {"reverse", Direction::kReverse},
                                                           {"bidirectional", Direction::kBoth}});
  const std::vector<Activation> activations =
      read_activations(n, default_activations, static_cast<size_t>(attributes.directions()));
  attributes.clip = n.real("clip", 0);
  if (n.has("clip") && !(attributes.clip > 0)) fail("clip is {}, but must be above 0", attributes.clip);

  Values inputs(Recurrent::kInputCount);
  const size_t count = attributes.cell == CellKind::kLstm ? Recurrent::kInputCount : Recurrent::kFirstC;
  for (size_t i = 0; i < count; ++i) inputs[i] = i <= Recurrent::kFeedback ? n.input(i) : n.optional_input(i);
  if (products) {
    for (const size_t i : {Recurrent::kWeights, Recurrent::kFeedback}) inputs[i] = stand_in(inputs[i]);
  }
  require_rank(inputs[Recurrent::kX], 3, "the input");
  require_rank(inputs[Recurrent::kFeedback], 3, "the recurrence's weights");
  if (n.has("hidden_size")) {
    n.builder().require_equal(n.integer("hidden_size"), inputs[Recurrent::kFeedback].extent(2),
                              "hidden_size is {}, but the weights have {} units");
  }
  if (!n.flag("layout")) return time_major_layer(inputs, attributes, activations, products);

  for (const size_t batch_first : {Recurrent::kX, Recurrent::kFirstH, Recurrent::kFirstC}) {
    if (inputs[batch_first]) inputs[batch_first] = move_axis(inputs[batch_first], 0, 1);
  }
  Values outputs = time_major_layer(inputs, attributes, activations, products);
  for (Value& output : outputs) output = move_axis(output, -2, 0);
  return outputs;
}

Values lstm_layer(Node& n, const ir::GateProducts& products) {
  Recurrent attributes;
  attributes.cell = CellKind::kLstm;
  attributes.couple_input_forget = n.flag("input_forget");
  return layer(n, attributes, {"Sigmoid", "Tanh", "Tanh"}, products);
}

Values lstm(Node& n) { return lstm_layer(n, nullptr); }

/// Each direction's copy of a quantised LSTM's weights, scales or zero points.
Value of_direction(Value all, int64_t direction) {
  require_least_rank(all, 1, "a scale or zero point");
  all.builder().require(less(direction, all.extent(0)),
                        "a scale or zero point has {} directions, which is too few", {all.extent(0)});
  return pick(all, 0, direction);
}

/// As in ONNX Runtime, the input is quantised once as a whole, and h anew at each step.
Values dynamic_quantize_lstm(Node& n) {
  return lstm_layer(n, [&](Value x, Recurrent::Input weights, int64_t direction) {
    const size_t scale = Recurrent::kInputCount + (weights == Recurrent::kWeights ? 0 : 2);
    const auto mine = [&](size_t input) { return of_direction(n.input(input), direction); };
    return matmul_to_float(quantise_dynamically(x), {mine(weights), mine(scale), mine(scale + 1)});
  });
}

Values gru(Node& n) {
  Recurrent attributes;
  attributes.cell = CellKind::kGru;
  attributes.linear_before_reset = n.flag("linear_before_reset");
  return layer(n, attributes, {"Sigmoid", "Tanh"});
}

Values rnn(Node& n) {
  Recurrent attributes;
  attributes.cell = CellKind::kSimple;
  return layer(n, attributes, {"Tanh"});
}

constexpr Operator kRecurrentRows[] = {
    {"GRU", 7, gru},
    {"LSTM", 7, lstm},
    {"RNN", 7, rnn},
};

constexpr Operator kContribRecurrentRows[] = {{"DynamicQuantizeLSTM", 1, dynamic_quantize_lstm}};

}  // namespace

extern constexpr Family kRecurrentFamily{"Recurrent layers", kRecurrentRows};
extern constexpr Family kContribRecurrentFamily{"Recurrent layers", kContribRecurrentRows, "com.microsoft"};

}  // namespace ferrule::onnx
