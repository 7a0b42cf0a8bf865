#include "ir/ops/elementwise.h"

#include <iterator>

#include "ir/builder.h"
#include "ir/ops/movement.h"

namespace ferrule::ir {
namespace {

constexpr const char* kUnaryNames[] = {
    "identity",   "not",  "abs",        "neg",      "sign",  "relu",       "floor", "ceil",
    "round",      "sqrt", "reciprocal", "exp",      "log",   "sin",        "cos",   "tan",
    "asin",       "acos", "atan",       "sinh",     "cosh",  "tanh",       "asinh", "acosh",
    "atanh",      "erf",  "sigmoid",    "softplus", "clamp", "leaky_relu", "elu",   "hard_sigmoid",
    "hard_swish", "silu", "gelu",       "gelu_tanh"};
constexpr const char* kBinaryNames[] = {"add", "sub", "mul", "div",        "mod",
                                        "rem", "pow", "min", "max",        "prelu",
                                        "and", "or",  "xor", "shift_left", "shift_right"};
constexpr const char* kCompareNames[] = {"equal", "less", "less_equal"};
static_assert(std::size(kUnaryNames) == static_cast<size_t>(UnaryKind::kCount));
static_assert(std::size(kBinaryNames) == static_cast<size_t>(BinaryKind::kCount));

Shape common_shape(Builder& builder, const Values& inputs) {
  Shape shape;
  for (const Value input : inputs) shape = broadcast_shapes(builder, shape, input.shape());
  return shape;
}

void require_bits(Value x) {
  if (is_float(x.dtype())) fail("expected integers or bool, not {}", name_of(x.dtype()));
}

Values to_values(const Operand& a, const Operand& b) {
  const Value model = a.value ? a.value : b.value;
  if (!model) fail("an operand is missing");
  const auto to_value = [&](const Operand& operand) {
    return operand.value ? operand.value : model.builder().scalar(operand.number, model.dtype());
  };
  return {to_value(a), to_value(b)};
}

}  // namespace

std::string Function::to_string() const {
  const char* name = kUnaryNames[static_cast<size_t>(kind)];
  return alpha == 0 && beta == 0 ? name : fmt::format("{}({}, {})", name, alpha, beta);
}

AxisMap Elementwise::axes(const Node& node) const {
  AxisMap map;
  for (int input = 0; input < std::ssize(node.inputs); ++input) keep_axes(map, node, input);
  return map;
}

std::vector<Type> Unary::infer(const Values& inputs, Builder& /*builder*/) const {
  if (function.kind == UnaryKind::kNot) {
    require_bits(inputs[0]);
  } else if (function.kind > UnaryKind::kRelu) {
    require_float(inputs[0]);
  } else if (function.kind != UnaryKind::kIdentity) {
    require_number(inputs[0]);
  }
  return {inputs[0].type()};
}

Value Unary::simplify(const Values& inputs) const {
  return function.kind == UnaryKind::kIdentity ? inputs[0] : Value();
}

std::string Binary::attributes() const { return kBinaryNames[static_cast<size_t>(kind)]; }

std::vector<Type> Binary::infer(const Values& inputs, Builder& builder) const {
  require_same_dtype(inputs);
  if (kind >= BinaryKind::kAnd) require_bits(inputs[0]);
  const bool takes_bool = kind == BinaryKind::kMin || kind == BinaryKind::kMax ||
                          (kind >= BinaryKind::kAnd && kind <= BinaryKind::kXor);
  if (!takes_bool) require_number(inputs[0]);
  return {{inputs[0].dtype(), common_shape(builder, inputs)}};
}

std::string Compare::attributes() const { return kCompareNames[static_cast<size_t>(kind)]; }

std::vector<Type> Compare::infer(const Values& inputs, Builder& builder) const {
  require_same_dtype(inputs);
  return {{DType::kBool, common_shape(builder, inputs)}};
}

std::vector<Type> Select::infer(const Values& inputs, Builder& builder) const {
  if (inputs[0].dtype() != DType::kBool)
    fail("the condition must be bool, not {}", name_of(inputs[0].dtype()));
  require_same_dtype({inputs[1], inputs[2]});
  return {{inputs[1].dtype(), common_shape(builder, inputs)}};
}

std::vector<Type> Cast::infer(const Values& inputs, Builder& /*builder*/) const {
  return {{dtype, inputs[0].shape()}};
}

Value Cast::simplify(const Values& inputs) const { return inputs[0].dtype() == dtype ? inputs[0] : Value(); }

Value unary(Value x, const Function& function) {
  Unary op;
  op.function = function;
  return x.builder().add_one(std::move(op), {x});
}

Value binary(BinaryKind kind, const Operand& a, const Operand& b) {
  Binary op;
  op.kind = kind;
  const Values inputs = to_values(a, b);
  return inputs[0].builder().add_one(std::move(op), inputs);
}

Value compare(CompareKind kind, const Operand& a, const Operand& b) {
  Compare op;
  op.kind = kind;
  const Values inputs = to_values(a, b);
  return inputs[0].builder().add_one(std::move(op), inputs);
}

Value where(Value condition, const Operand& a, const Operand& b) {
  const Values choices = to_values(a, b);
  return condition.builder().add_one(Select(), {condition, choices[0], choices[1]});
}

Value cast(Value x, DType dtype) {
  Cast op;
  op.dtype = dtype;
  return x.builder().add_one(std::move(op), {x});
}

void require_same_dtype(const Values& values) {
  for (const Value value : values) {
    if (value && value.dtype() != values[0].dtype()) {
      fail("the inputs must have one type, but are {} and {}", name_of(values[0].dtype()),
           name_of(value.dtype()));
    }
  }
}

void require_float(Value x) {
  if (!is_float(x.dtype())) fail("expected floats, not {}", name_of(x.dtype()));
}

void require_number(Value x) {
  if (x.dtype() == DType::kBool) fail("expected numbers, not bool");
}

}  // namespace ferrule::ir
