#include "import/onnx/ops/run_time.h"

#include "ir/ops/control.h"

namespace ferrule::onnx {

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

void require_true(Value condition, std::string_view message) {
  condition.builder().require(to_sizes(condition).front(), message);
}

}  // namespace ferrule::onnx
