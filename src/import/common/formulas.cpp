#include "import/common/formulas.h"

#include "ir/ops/control.h"

namespace ferrule::importing {

Value require_shape(Value x, const Shape& shape, std::string_view what) {
  require_rank(x, static_cast<int>(shape.size()), what);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    x.builder().require_equal(x.shape()[axis], shape[axis],
                              fmt::format("axis {} of {} has size {{}}, but must have {{}}", axis, what));
  }
  return assume_shape(x, shape);
}

void require_everywhere(Value condition, std::string_view message, const Shape& values) {
  const Value all = reduce(ReduceKind::kMin, condition, axis_range(0, condition.rank()), false);
  condition.builder().require(to_sizes(all).front(), message, values);
}

Value as_int64(Value x, std::string_view what) {
  if (!is_integer(x.dtype())) fail("expected integers for {}, not {}", what, name_of(x.dtype()));
  return cast(x, DType::kInt64);
}

Value checked_indices(Value x, const Size& count, std::string_view what) {
  x = as_int64(x, what);
  require_everywhere((x >= 0) & (x < size_scalar(x.builder(), count)),
                     fmt::format("{} is negative, or is not under {{}}", what), {count});
  return x;
}

Value flat_positions(ir::Builder& builder, const Shape& shape, int axis) {
  const Value along =
      positions(builder, shape[static_cast<size_t>(axis)], axis, static_cast<int>(shape.size()));
  return reshape(broadcast(along, shape), {product(shape)});
}

Value write_rows(Value cache, Value update, Value places) {
  ir::Builder& builder = cache.builder();
  return scatter(cache, update,
                 {positions(builder, update.extent(0), 0, 3), positions(builder, update.extent(1), 1, 3),
                  unsqueeze(places, {1})});
}

Values carry_through(const Size& count, const Values& initial,
                     const std::function<Values(Value, const Values&)>& step) {
  if (count == 0) return initial;
  ir::Builder& builder = initial.front().builder();
  const Value end = size_scalar(builder, count);
  const auto with_counter = [&](Value position, Values carried) {
    carried.insert(carried.begin(), {position < end, position});
    return carried;
  };
  const Values last =
      ir::loop(with_counter(builder.scalar(0, DType::kInt64), initial), [&](const Values& all) {
        return with_counter(all[1] + 1, step(all[1], {all.begin() + 2, all.end()}));
      });
  return {last.begin() + 2, last.end()};
}

Value stack_computed(ir::Builder& builder, const ir::Type& type, const std::function<Value(Value)>& item) {
  const auto put = [&](Value position, const Values& stack) {
    return Values{scatter(stack[0], cast(item(position), type.dtype), {position})};
  };
  return carry_through(type.shape.front(), {full(builder, type.shape, 0, type.dtype)}, put).front();
}

}  // namespace ferrule::importing
