#include <algorithm>
#include <cmath>

#include "import/common/movement.h"
#include "import/onnx/element_types.h"
#include "import/onnx/ops/common.h"

namespace ferrule::onnx {
namespace {

ir::Tensor constant_value(Node& n) {
  if (n.has("sparse_value")) return n.tensor("sparse_value");
  if (n.has("value_int")) return ir::Tensor::from_integers({n.integer("value_int")}, {});
  if (n.has("value_float")) return ir::Tensor::from_reals({n.real("value_float")}, {});
  if (n.has("value_ints")) {
    const Integers values = n.integers("value_ints");
    return ir::Tensor::from_integers(values, {std::ssize(values)});
  }
  if (n.has("value_floats")) {
    const std::vector<double> values = n.reals("value_floats");
    return ir::Tensor::from_reals(values, {std::ssize(values)});
  }
  if (n.has("value_string") || n.has("value_strings"))
    unsupported("the element type string is not supported");
  return n.tensor("value");
}

Value constant(Node& n) { return n.builder().constant(constant_value(n)); }

Value constant_of_shape(Node& n) {
  const Value value = n.has("value") ? scalar_of(n.builder().constant(n.tensor("value")), "the value")
                                     : n.builder().scalar(0, DType::kFloat32);
  return broadcast(value, sizes_in(n.input(0), "the shape", kNotNegative));
}

Value shape(Node& n) {
  const Value x = n.input(0);
  const auto clamped = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank());
  };
  const Shape kept = extents(x, clamped(n.integer("start", 0)), clamped(n.integer("end", x.rank())));
  return sizes_tensor(n.builder(), kept, {std::ssize(kept)});
}

Value size(Node& n) { return size_scalar(n.builder(), product(n.input(0).shape())); }

/// A scalar as a size. Exporters also count in floats that are whole numbers, or converted extents.
std::optional<Size> whole_size(Value x) {
  constexpr double kLargestExactFloat = 0x1p24;
  if (is_integer(x.dtype())) return to_sizes(x).front();
  if (const std::optional<double> value = uniform_value(x)) {
    if (std::abs(*value) <= kLargestExactFloat && *value == std::floor(*value))
      return static_cast<int64_t>(*value);
  }
  if (x.made_by<ir::Cast>() != nullptr && !is_half(x.dtype())) {
    if (const std::optional<Shape> sizes = known_sizes(x.node()->input(0))) return sizes->front();
  }
  return std::nullopt;
}

Size range_length(Value start, Value limit, Value delta) {
  ir::Builder& builder = start.builder();
  const std::optional<Size> first = whole_size(start);
  const std::optional<Size> last = whole_size(limit);
  const std::optional<Size> step = whole_size(delta);
  if (first && last && step) {
    builder.require(equal(equal(*step, 0), 0), "the step is 0");
    const bool rises = step->is_constant() && step->constant() > 0;
    return builder.max(rises ? ceil_div(*last - *first, *step) : -floor_div(*first - *last, *step), 0);
  }
  const Value steps = cast(widened(limit) - widened(start), DType::kFloat64) / cast(delta, DType::kFloat64);
  return to_sizes(cast(maximum(ceil(steps), 0), DType::kInt64), kNotNegative).front();
}

Value range(Node& n) {
  const Value start = scalar_of(n.input(0), "the start");
  const Value limit = scalar_of(n.input(1), "the limit");
  const Value delta = scalar_of(n.input(2), "the step");
  ir::require_same_dtype({start, limit, delta});
  require_number(start);
  const DType stash = to_dtype(n.integer("stash_type", static_cast<int64_t>(DType::kFloat32)));
  const DType dtype = is_half(start.dtype()) ? stash : start.dtype();
  Value y = cast(iota(n.builder(), range_length(start, limit, delta)), dtype);
  if (uniform_value(delta) != 1.0) y = y * cast(delta, dtype);
  if (uniform_value(start) != 0.0) y = y + cast(start, dtype);
  return cast(y, start.dtype());
}

Value eye_like(Node& n) {
  const Value x = n.input(0);
  require_rank(x, 2, "the input");
  const Value diagonal = diagonal_numbers(n.builder(), x.extent(0), x.extent(1));
  const Value ones = equals(diagonal, size_scalar(n.builder(), n.integer("k", 0)));
  return cast(ones, n.has("dtype") ? to_dtype(n.integer("dtype")) : x.dtype());
}

constexpr Operator kConstantsRows[] = {
    {"Constant", 1, constant}, {"ConstantOfShape", 9, constant_of_shape},
    {"EyeLike", 9, eye_like},  {"Range", 11, range},
    {"Shape", 1, shape},       {"Size", 1, size},
};

}  // namespace

extern constexpr Family kConstantsFamily{"Constants and sizes", kConstantsRows};

}  // namespace ferrule::onnx
