#include "import/onnx/ops/common.h"

#include "ir/ops/control.h"

namespace ferrule::onnx {

std::optional<Integers> axes_of(Node& n, size_t input, int64_t input_since) {
  if (n.opset() < input_since) {
    Integers axes = n.integers("axes");
    return axes.empty() ? std::nullopt : std::optional(std::move(axes));
  }
  const Value axes = n.optional_input(input);
  return axes ? std::optional(constant_integers(axes, "the axes")) : std::nullopt;
}

int64_t bounded_integer(Node& n, std::string_view name, int64_t least, std::optional<int64_t> fallback) {
  const int64_t value = fallback ? n.integer(name, *fallback) : n.integer(name);
  if (value < least || value > INT32_MAX) fail("{} cannot be {}", name, value);
  return value;
}

Value along_given_axis(Value x, Value axis, const std::function<Value(int axis)>& build) {
  require_least_rank(x, 1, "the input");
  ir::Builder& builder = x.builder();
  const Size given = sizes_in(scalar_of(axis, "the axis"), "the axis").front();
  if (given.is_constant()) return build(x.axis(given.constant()));

  builder.require(less_equal(-x.rank(), given) * less(given, x.rank()),
                  "there is no axis {} in a tensor of rank {}", {given, x.rank()});
  const std::function<Values(int)> from = [&](int first) {
    const auto this_axis = [&] { return Values{build(first)}; };
    if (first == x.rank() - 1) return this_axis();
    const Size is_named = either(equal(given, first), equal(given, first - x.rank()));
    return conditional(size_scalar(builder, is_named, DType::kBool), this_axis,
                       [&] { return from(first + 1); });
  };
  return from(0).front();
}

}  // namespace ferrule::onnx
