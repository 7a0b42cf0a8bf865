#include "ir/ops/quantize.h"

#include "ir/ops.h"

namespace ferrule::ir {
namespace {

constexpr int kBitsInByte = 8;
constexpr int64_t kLargestBlock = int64_t{1} << 30;

void require_parameter(Value x, Value parameter, const Granularity& granularity, std::string_view role) {
  if (!parameter || parameter.rank() == 0) return;
  if (granularity.block < 0 || granularity.block > kLargestBlock)
    fail("a block cannot have {} elements", granularity.block);
  const Size& extent = x.extent(granularity.axis);
  Shape expected{extent};
  if (granularity.block > 0) {
    expected = x.shape();
    expected[static_cast<size_t>(granularity.axis)] = ceil_div(extent, granularity.block);
  }
  if (parameter.shape().size() != expected.size())
    fail("the {} has the shape {}, but needs {}", role, to_string(parameter.shape()), to_string(expected));
  for (size_t axis = 0; axis < expected.size(); ++axis) {
    x.builder().require_equal(parameter.shape()[axis], expected[axis],
                              fmt::format("axis {} of the {} has size {{}}, but must have {{}}", axis, role));
  }
}

void require_parameters(const Values& inputs, const Granularity& granularity) {
  require_float(inputs[1]);
  require_parameter(inputs[0], inputs[1], granularity, "scale");
  require_parameter(inputs[0], inputs[2], granularity, "zero point");
}

bool has_one_scale(const Node& node) {
  return node.input(1).rank() == 0 && (!node.input(2) || node.input(2).rank() == 0);
}

AxisMap quantised_axes(const Node& node, const Granularity& granularity) {
  AxisMap map;
  if (has_one_scale(node)) keep_axes(map, node, 0);
  if (!has_one_scale(node) && granularity.block == 0) keep_axes(map, node, 0, {granularity.axis});
  return map;
}

/// Arranges a node's x, scale and zero point so that they broadcast. Blocks get an axis of their own.
class Alignment {
 public:
  Alignment(const Node& node, const Granularity& granularity)
      : shape_(node.input(0).shape()),
        axis_(static_cast<size_t>(granularity.axis)),
        block_(has_one_scale(node) ? 0 : granularity.block) {}

  Value split(Value x) const {
    if (block_ == 0) return x;
    const Size block = min(block_, shape_[axis_]);
    Shape shape = shape_;
    shape[axis_] = ceil_div(shape_[axis_], block_);
    Shape after(shape.size());
    after[axis_] = shape[axis_] * block - shape_[axis_];
    shape.insert(shape.begin() + axis() + 1, block);
    return reshape(pad(x, Shape(after.size()), after), shape);
  }

  Value parameter(Value given, DType dtype) const {
    if (given.rank() == 0) return cast(given, dtype);
    if (block_ > 0) return unsqueeze(cast(hold(given), dtype), {axis() + 1});
    Shape shape(shape_.size() - axis_, 1);
    shape[0] = given.extent(0);
    return reshape(cast(given, dtype), shape);
  }

  Value join(Value y) const {
    if (block_ == 0) return assume_shape(y, shape_);
    Shape padded = shape_;
    padded[axis_] = y.extent(axis()) * y.extent(axis() + 1);
    return slice(reshape(y, padded), axis(), 0, shape_[axis_]);
  }

 private:
  int64_t axis() const { return static_cast<int64_t>(axis_); }

  Shape shape_;
  size_t axis_;
  int64_t block_;
};

bool shifts(Value zero) { return zero && uniform_value(zero) != 0.0; }

}  // namespace

std::string Granularity::to_string() const { return fmt::format("axis={} block={}", axis, block); }

std::string Quantize::attributes() const {
  return fmt::format("{} bits={} {}", name_of(dtype), bits, granularity.to_string());
}

std::vector<Type> Quantize::infer(const Values& inputs, Builder& /*builder*/) const {
  require_same_dtype({inputs[0], inputs[1]});
  require_parameters(inputs, granularity);
  if (!is_integer(dtype) || size_of(dtype) > 2) fail("cannot quantise to {}", name_of(dtype));
  if (inputs[2] && inputs[2].dtype() != dtype)
    fail("the zero point is {}, but the output {}", name_of(inputs[2].dtype()), name_of(dtype));
  return {{dtype, inputs[0].shape()}};
}

AxisMap Quantize::axes(const Node& node) const { return quantised_axes(node, granularity); }

Values Quantize::decompose(const Node& node) const {
  const Alignment alignment(node, granularity);
  const DType given = node.input(0).dtype();
  const DType wide = is_half(given) ? DType::kFloat32 : given;
  Value y = cast(alignment.split(node.input(0)), wide);
  if (uniform_value(node.input(1)) != 1.0) y = y / alignment.parameter(node.input(1), wide);
  y = unary(cast(cast(y, given), wide), UnaryKind::kRound);
  if (shifts(node.input(2))) y = y + alignment.parameter(node.input(2), wide);
  const Range range = integer_range(dtype, bits);
  y = unary(y, UnaryKind::kClamp, static_cast<float>(range.min), static_cast<float>(range.max));
  return {alignment.join(cast(y, dtype))};
}

std::vector<Type> Dequantize::infer(const Values& inputs, Builder& /*builder*/) const {
  const Value x = inputs[0];
  if (!is_integer(x.dtype())) fail("expected integers, not {}", name_of(x.dtype()));
  require_parameters(inputs, granularity);
  if (inputs[2] && !is_float(inputs[2].dtype())) require_same_dtype({x, inputs[2]});
  return {{DType::kFloat32, x.shape()}};
}

AxisMap Dequantize::axes(const Node& node) const { return quantised_axes(node, granularity); }

Values Dequantize::decompose(const Node& node) const {
  const Alignment alignment(node, granularity);
  const Value zero = node.input(2);
  // A 32-bit bias is no larger as floats, but float32 cannot hold the difference's operands.
  const bool is_wide = size_of(node.input(0).dtype()) >= size_of(DType::kFloat32);
  const DType exact = is_wide && shifts(zero) ? DType::kFloat64 : DType::kFloat32;
  Value y = cast(alignment.split(is_wide ? node.input(0) : hold(node.input(0))), exact);
  if (shifts(zero)) y = y - alignment.parameter(zero, exact);
  return {alignment.join(cast(y, DType::kFloat32) * alignment.parameter(node.input(1), DType::kFloat32))};
}

std::string Unpack::attributes() const { return fmt::format("{}int{}", is_signed ? "" : "u", bits); }

std::vector<Type> Unpack::infer(const Values& inputs, Builder& builder) const {
  const Value bytes = inputs[0];
  if (bytes.dtype() != DType::kUInt8) fail("packed integers must be uint8, not {}", name_of(bytes.dtype()));
  if (bits != 2 && bits != 4) unsupported("integers of {} bits are not supported", bits);
  builder.require(less_equal(count * bits, bytes.extent(-1) * kBitsInByte),
                  "a row of {} bytes is too short for {} integers", {bytes.extent(-1), count});
  Shape shape = bytes.shape();
  shape.back() = count;
  return {{is_signed ? DType::kInt8 : DType::kUInt8, shape}};
}

AxisMap Unpack::axes(const Node& node) const {
  AxisMap map;
  keep_axes(map, node, 0, {node.output().rank() - 1});
  return map;
}

Values Unpack::decompose(const Node& node) const {
  const Value bytes = unsqueeze(hold(node.input(0)), {-1});
  Values fields;
  for (int shift = 0; shift < kBitsInByte; shift += bits) {
    const Value shifted = shift == 0 ? bytes : binary(BinaryKind::kShiftRight, bytes, shift);
    fields.push_back(shift + bits == kBitsInByte ? shifted : shifted & ((1 << bits) - 1));
  }
  Shape rows = node.input(0).shape();
  rows.back() = rows.back() * std::ssize(fields);
  const Value codes = slice(reshape(concat(fields, -1), rows), -1, 0, count);
  if (!is_signed) return {codes};
  const int sign = 1 << (bits - 1);
  return {binary(BinaryKind::kXor, cast(codes, DType::kInt8), sign) - sign};
}

Value quantize(Value x, Value scale, Value zero, DType dtype, const Granularity& granularity, int bits) {
  Quantize op;
  op.granularity = granularity;
  op.dtype = dtype;
  op.bits = bits > 0 ? bits : static_cast<int>(size_of(dtype)) * kBitsInByte;
  return x.builder().add_one(std::move(op), {x, scale, zero});
}

Value dequantize(Value x, Value scale, Value zero, const Granularity& granularity) {
  Dequantize op;
  op.granularity = granularity;
  return x.builder().add_one(std::move(op), {x, scale, zero});
}

Value unpack(Value bytes, int bits, const Size& count, bool is_signed) {
  Unpack op;
  op.bits = bits;
  op.is_signed = is_signed;
  op.count = count;
  return bytes.builder().add_one(std::move(op), {bytes});
}

Value hold(Value x) {
  return x.constant() != nullptr && x.constant()->count() > 1 ? x.builder().add_one(Hold(), {x}) : x;
}

Range integer_range(DType dtype, int bits) {
  const int64_t count = int64_t{1} << bits;
  return is_signed_integer(dtype) ? Range{-count / 2, count / 2 - 1} : Range{0, count - 1};
}

bool is_quantised(const Node& node) {
  return node.as<Quantize>() != nullptr || node.as<Dequantize>() != nullptr || node.as<Unpack>() != nullptr ||
         node.as<IntegerMatMul>() != nullptr || node.as<IntegerConv>() != nullptr;
}

}  // namespace ferrule::ir
