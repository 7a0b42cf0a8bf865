#include "export/coreml/precision.h"

#include <algorithm>
#include <cmath>

#include "export/coreml/table.h"

namespace ferrule::coreml {
namespace {

bool overflows_half(double x) { return std::isfinite(x) && std::abs(x) > 65504; }
/// A device may take what is below the least normal float16 for zero.
bool underflows_half(double x) { return x != 0 && std::abs(x) < 0x1p-14; }

bool is_one_of(std::string_view op, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, op) > 0;
}

bool has_number(const ir::Node& call, bool (*holds)(double)) {
  return std::ranges::any_of(call.as<edge::AtenCall>()->keywords, [&](const auto& argument) {
    const auto* number = std::get_if<double>(&argument.second.value);
    return number != nullptr && holds(*number);
  });
}

bool is_tiny_constant(Value x) {
  return is_float(x.dtype()) && underflows_half(uniform_value(x).value_or(0));
}

Reach reach_of_operands(const ir::Node& call, const std::vector<Reach>& reaches) {
  const std::string_view op = mil_operator(call);
  if (std::ranges::count(reaches, Reach::kLarge) > 0 || has_number(call, overflows_half))
    return Reach::kLarge;
  // The squares of a norm overflow long before its result does.
  if (op == "mul" && call.input(0).is(call.input(1))) return Reach::kExact;
  if (op == "real_div" && is_tiny_constant(call.input(1))) return Reach::kLarge;
  if (std::ranges::any_of(call.inputs, is_tiny_constant) && call.inputs.size() == 2) return Reach::kExact;
  if (op == "clip" && has_number(call, underflows_half)) return Reach::kExact;
  if (op == "cast" && !is_float(call.input(0).dtype())) return Reach::kExact;
  if (is_one_of(op, {"conv", "conv_transpose", "linear", "matmul"})) return Reach::kHalf;
  bool is_exact = false;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (!is_float(call.inputs[i].dtype()) || call.inputs[i].constant() != nullptr) continue;
    if (reaches[i] == Reach::kHalf) return Reach::kHalf;
    is_exact = true;
  }
  return is_exact ? Reach::kExact : Reach::kHalf;
}

}  // namespace

Reach reach_of(const ir::Tensor& constant) {
  const bool is_large =
      is_float(constant.dtype()) && std::ranges::any_of(constant.compact().reals(), overflows_half);
  return is_large ? Reach::kLarge : Reach::kHalf;
}

Precision precision_in_halves(const ir::Node& call, const std::vector<Reach>& reaches) {
  const std::string_view op = mil_operator(call);
  // Before iOS 17 it takes nothing else.
  if (op == "lstm") return {Element::kFloat, Reach::kHalf};
  const Reach reach = reach_of_operands(call, reaches);
  // An epsilon that keeps a divisor from zero would be lost.
  const bool has_exact_divisor = op == "real_div" && reaches.back() == Reach::kExact;
  if (reach == Reach::kHalf) return {has_exact_divisor ? Element::kFloat : Element::kHalf, reach};
  const bool is_bounded = is_one_of(op, {"softmax", "sigmoid", "sigmoid_hard", "tanh", "erf", "sign", "sin",
                                         "cos", "log", "sqrt", "layer_norm"}) ||
                          (op == "clip" && !has_number(call, overflows_half));
  return {Element::kFloat, is_bounded ? Reach::kExact : reach};
}

}  // namespace ferrule::coreml
