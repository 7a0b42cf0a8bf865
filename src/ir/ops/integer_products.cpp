// Products of 8-bit integers, which decompose into float products whose every partial sum is exact.
#include <algorithm>
#include <cmath>
#include <functional>

#include "ir/ops.h"
#include "ir/ops/quantize.h"

namespace ferrule::ir {
namespace {

/// Every integer up to this is a float32.
constexpr int64_t kExactInFloat32 = int64_t{1} << 24;
/// A sum that needs more parts than this is done whole, in float64.
constexpr int64_t kMostParts = 256;

/// A product's operands, as floats of no graph: MatMul's and Conv's rules need two of one type.
Values as_floats(const Values& inputs, Builder& builder) {
  Values floats;
  for (size_t i = 0; i < 2; ++i) {
    if (!is_integer(inputs[i].dtype()) || size_of(inputs[i].dtype()) != 1)
      fail("expected int8 or uint8, not {}", name_of(inputs[i].dtype()));
    require_same_dtype({inputs[i], inputs[i + 2]});
    floats.push_back(builder.graph().new_value({DType::kFloat32, inputs[i].shape()}, nullptr));
  }
  return floats;
}

/// A bound on |x - zero|.
int64_t largest_offset(Value x, Value zero) {
  if (zero && zero.constant() == nullptr) return UINT8_MAX;
  const Range range = integer_range(x.dtype(), 8);
  int64_t largest = 1;
  for (const int64_t point : zero ? zero.constant()->compact().integers() : std::vector<int64_t>{0})
    largest = std::max({largest, point - range.min, range.max - point});
  return largest;
}

Value centred(Value x, Value zero, DType dtype) {
  const Value floats = cast(hold(x), dtype);
  return zero && uniform_value(zero) != 0.0 ? floats - cast(zero, dtype) : floats;
}

/// The product over `count` positions of the summed axis from `start`, in the given float type.
using PartialSum = std::function<Value(const Size& start, const Size& count, DType dtype)>;

/// Each of the `depth` positions adds `taps` terms.
Value exact_sum(const Node& node, const Size& depth, const Size& taps, const PartialSum& partial_sum) {
  const int64_t largest_term =
      largest_offset(node.input(0), node.input(2)) * largest_offset(node.input(1), node.input(3));
  const int64_t most = kExactInFloat32 / largest_term / std::max<int64_t>(taps.range().max, 1);
  if (depth.range().max <= most) return cast(partial_sum(0, depth, DType::kFloat32), DType::kInt32);
  if (!depth.is_constant() || depth.constant() > most * kMostParts)
    return cast(partial_sum(0, depth, DType::kFloat64), DType::kInt32);

  const int64_t whole = depth.constant();
  const int64_t step = ceil_div(whole, ceil_div(whole, most)).constant();
  Value total;
  for (int64_t start = 0; start < whole; start += step) {
    const Value part =
        cast(partial_sum(start, std::min(step, whole - start), DType::kFloat32), DType::kInt32);
    total = total ? total + part : part;
  }
  return total;
}

/// The same channels of each group.
Value channels_of_groups(Value x, int64_t groups, const Size& start, const Size& count) {
  if (groups == 1 || count * groups == x.extent(1)) return slice(x, 1, start, count * groups);
  Shape shape = x.shape();
  shape[1] = floor_div(shape[1], groups);
  shape.insert(shape.begin() + 1, groups);
  const Value kept = slice(reshape(x, shape), 2, start, count);
  shape = x.shape();
  shape[1] = count * groups;
  return reshape(kept, shape);
}

}  // namespace

std::vector<Type> IntegerMatMul::infer(const Values& inputs, Builder& builder) const {
  return {{DType::kInt32, MatMul().infer(as_floats(inputs, builder), builder).front().shape}};
}

AxisMap IntegerMatMul::axes(const Node& node) const {
  const auto varies = [](Value zero) { return zero && zero.rank() > 0; };
  return varies(node.input(2)) || varies(node.input(3)) ? AxisMap() : MatMul().axes(node);
}

Size IntegerMatMul::flops(const Node& node) const { return MatMul().flops(node); }

Values IntegerMatMul::decompose(const Node& node) const {
  return {
      exact_sum(node, node.input(1).extent(-2), 1, [&](const Size& start, const Size& count, DType dtype) {
        return matmul(centred(slice(node.input(0), -1, start, count), node.input(2), dtype),
                      centred(slice(node.input(1), -2, start, count), node.input(3), dtype));
      })};
}

std::vector<Type> IntegerConv::infer(const Values& inputs, Builder& builder) const {
  Values floats = as_floats(inputs, builder);
  floats.emplace_back();
  return {{DType::kInt32, conv.infer(floats, builder).front().shape}};
}

Values IntegerConv::decompose(const Node& node) const {
  const Value weights = node.input(1);
  const Size taps = product({weights.shape().begin() + 2, weights.shape().end()});
  return {exact_sum(node, weights.extent(1), taps, [&](const Size& start, const Size& count, DType dtype) {
    return ir::conv(
        centred(channels_of_groups(node.input(0), conv.groups, start, count), node.input(2), dtype),
        centred(slice(weights, 1, start, count), node.input(3), dtype), {}, conv);
  })};
}

Value integer_matmul(Value a, Value b, Value a_zero, Value b_zero) {
  return a.builder().add_one(IntegerMatMul(), {a, b, a_zero, b_zero});
}

Value integer_conv(Value x, Value weights, Value x_zero, Value weights_zero, const Conv& attributes) {
  IntegerConv op;
  op.conv = attributes;
  return x.builder().add_one(std::move(op), {x, weights, x_zero, weights_zero});
}

}  // namespace ferrule::ir
