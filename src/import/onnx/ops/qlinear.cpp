// ONNX Runtime's operators that take and give quantised tensors, each with one scale.
#include "import/onnx/ops/common.h"
#include "import/onnx/ops/quantisation.h"
#include "import/onnx/ops/windows.h"
#include "ir/ops/norms.h"
#include "ir/ops/quantize.h"
#include "ir/ops/reduce.h"

namespace ferrule::onnx {
namespace {

Value real_values(const Quantised& x) {
  return dequantize(x.codes, scalar_of(x.scale, "a scale"), optional_scalar(x.zero, "a zero point"));
}

Value real_input(Node& n, size_t first) { return real_values(quantised_input(n, first)); }

/// `y` quantised by the scale and the zero point at inputs `first` and the next, to the type of `model`.
Value quantised_output(Node& n, Value y, size_t first, Value model) {
  return quantize(y, scalar_of(n.input(first), "the output's scale"),
                  optional_scalar(n.optional_input(first + 1), "the output's zero point"), model.dtype());
}

template <BinaryKind kKind>
Value qlinear_binary(Node& n) {
  const Value a = real_input(n, 0);
  return quantised_output(n, binary(kKind, a, real_input(n, 3)), 6, n.input(0));
}

Value qlinear_sigmoid(Node& n) {
  return quantised_output(n, unary(real_input(n, 0), UnaryKind::kSigmoid), 3, n.input(0));
}

Value qlinear_leaky_relu(Node& n) {
  const Value y = unary(real_input(n, 0), UnaryKind::kLeakyRelu, n.real("alpha", 0.01F));
  return quantised_output(n, y, 3, n.input(0));
}

Value qlinear_softmax(Node& n) {
  const Value x = real_input(n, 0);
  const int axis = x.axis(n.integer("axis", -1));
  // The attribute names the opset of the Softmax that it replaced. Before 13 that joined the trailing axes.
  const Shape rows =
      n.integer("opset") < 13 ? join(extents(x, 0, axis), {product(extents(x, axis, x.rank()))}) : x.shape();
  // ONNX Runtime, which alone defines it, gives a probability of 1 a whole number of steps.
  const Value steps = floor(1 / scalar_of(n.input(3), "the output's scale"));
  return requantise(reshape(softmax(reshape(x, rows), axis), x.shape()), steps,
                    optional_scalar(n.optional_input(4), "the output's zero point"), n.input(0).dtype());
}

Value qlinear_where(Node& n) {
  const Value chosen = real_input(n, 1);
  return quantised_output(n, where(n.input(0), chosen, real_input(n, 4)), 7, n.input(1));
}

Value qlinear_concat(Node& n) {
  const size_t count = n.inputs().size();
  if (count < 5 || count % 3 != 2)
    fail("it has {} inputs, but needs two and then three for each part", count);
  Values parts;
  for (size_t first = 2; first < count; first += 3)
    parts.push_back(quantised_output(n, real_input(n, first), 0, n.input(1)));
  return concat(parts, n.integer("axis"));
}

/// Summed as integers, since a mean of codes often lies exactly between two.
Value mean_of_codes(Node& n, Value x, const Integers& axes, bool keep_axes) {
  Value offsets = cast(x, DType::kInt32);
  if (const Value zero = n.optional_input(2))
    offsets = offsets - cast(scalar_of(zero, "the zero point"), DType::kInt32);
  Size count = 1;
  for (const int64_t axis : axes) count = count * x.extent(axis);
  const Value divisor =
      scalar_of(n.input(3), "the output's scale") * size_scalar(n.builder(), count, DType::kFloat32);
  return requantise(reduce(ReduceKind::kSum, offsets, axes, keep_axes),
                    scalar_of(n.input(1), "the scale") / divisor,
                    optional_scalar(n.optional_input(4), "the output's zero point"), x.dtype());
}

Value qlinear_reduce_mean(Node& n) {
  const Value x = n.input(0);
  const Integers axes = distinct_axes(x, n.integers("axes"));
  return mean_of_codes(n, x, axes.empty() ? axis_range(0, x.rank()) : axes, n.flag("keepdims", true));
}

Value mean_of_planes(Node& n, Value x) { return mean_of_codes(n, x, axis_range(2, x.rank()), true); }

Value mean_of_windows(Node& n, Value x) {
  const PoolKind kind = n.flag("count_include_pad") ? PoolKind::kAverageWithPad : PoolKind::kAverage;
  const Value means = pool(real_values({x, n.input(1), n.optional_input(2)}), read_pool(n, x, kind)).front();
  Value y = means / scalar_of(n.input(3), "the output's scale");
  // Here ONNX Runtime adds the zero point first, which decides where a half goes.
  if (const Value zero = n.optional_input(4))
    y = y + cast(scalar_of(zero, "the output's zero point"), DType::kFloat32);
  return quantize(y, n.builder().scalar(1, DType::kFloat32), {}, x.dtype());
}

Value qlinear_global_average_pool(Node& n) { return in_channel_order(n, mean_of_planes); }
Value qlinear_average_pool(Node& n) { return in_channel_order(n, mean_of_windows); }

constexpr Operator kQLinearRows[] = {
    {"QLinearAdd", 1, qlinear_binary<BinaryKind::kAdd>},
    {"QLinearAveragePool", 1, qlinear_average_pool},
    {"QLinearConcat", 1, qlinear_concat},
    {"QLinearGlobalAveragePool", 1, qlinear_global_average_pool},
    {"QLinearLeakyRelu", 1, qlinear_leaky_relu},
    {"QLinearMul", 1, qlinear_binary<BinaryKind::kMul>},
    {"QLinearReduceMean", 1, qlinear_reduce_mean},
    {"QLinearSigmoid", 1, qlinear_sigmoid},
    {"QLinearSoftmax", 1, qlinear_softmax},
    {"QLinearWhere", 1, qlinear_where},
};

}  // namespace

extern constexpr Family kQLinearFamily{"Quantised layers", kQLinearRows, "com.microsoft"};

}  // namespace ferrule::onnx
