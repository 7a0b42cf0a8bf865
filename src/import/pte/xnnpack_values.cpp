#include "import/pte/xnnpack_values.h"

#include <algorithm>
#include <cmath>

#include "ir/ops/reduce.h"

namespace ferrule::pte {
namespace {

constexpr int kImageRank = 4;
/// What is added to a 4-bit weight.
constexpr int kNibbleZero = 8;

bool has_nibbles(xnn::Type type) { return type == xnn::Type::ChannelInt4 || type == xnn::Type::GroupInt4; }

bool is_dynamic(xnn::Type type) { return type == xnn::Type::DynamicInt8 || type == xnn::Type::PackedInt8; }

/// A value that is quantised in each call is kept as the float32 that its integers stand for.
DType storage_of(xnn::Type type) {
  using enum xnn::Type;
  if (type == Float32 || type == PackedFloat32 || is_dynamic(type)) return DType::kFloat32;
  if (type == Float16) return DType::kFloat16;
  if (type == BFloat16) return DType::kBFloat16;
  if (type == Int8 || type == ChannelInt8) return DType::kInt8;
  if (type == UInt8 || has_nibbles(type)) return DType::kUInt8;
  if (type == Int32 || type == ChannelInt32 || type == PlainInt32) return DType::kInt32;
  unsupported("the element type that XNNPACK blobs number {} is not supported", static_cast<int>(type));
}

/// `x` after a round trip through int8, with a scale and a zero point for each position of its outer axes.
/// The steps are XNNPACK's, so that the same elements round up.
Value through_int8(Value x, int64_t inner_axes) {
  constexpr float kLeast = INT8_MIN;
  constexpr float kMost = INT8_MAX;
  if (inner_axes < 1 || inner_axes > x.rank())
    fail("a scale cannot cover {} of {} axes", inner_axes, x.rank());
  const Integers axes = axis_range(x.rank() - inner_axes, x.rank());
  const Value low = minimum(reduce(ReduceKind::kMin, x, axes), 0);
  const Value high = maximum(reduce(ReduceKind::kMax, x, axes), 0);
  const Value factor = where(equals(low, high), 1, (kMost - kLeast) / (high - low));
  const Value from_low = (kLeast + low * factor) + (kMost + high * factor) > 0;
  const auto rounded = [](Value y) { return unary(y, UnaryKind::kRound); };
  const auto saturated = [](Value y) { return unary(y, UnaryKind::kClamp, kLeast, kMost); };
  const Value zero = rounded(saturated(where(from_low, kLeast - low * factor, kMost - high * factor)));
  const Value codes = saturated(rounded(x * factor) + zero);
  if (inner_axes > 1 || !x.extent(-1).is_constant() || x.extent(-1) == 0)
    return (codes - zero) * (1 / factor);
  // In this form a product can take the integers.
  return dequantize(cast(codes, DType::kInt8), 1 / factor, cast(zero, DType::kInt8),
                    {x.rank() - 1, x.extent(-1).constant()});
}

}  // namespace

const xnn::PerTensor* XnnpackValues::per_tensor(uint32_t id) const {
  const xnn::QuantisedTensor* quantised = blob_.value(id).quantised;
  return quantised != nullptr ? quantised->quantisation_as_PerTensor() : nullptr;
}

bool XnnpackValues::are_alike(uint32_t a, uint32_t b) const {
  if (tensor(a).type() != tensor(b).type()) return false;
  if (per_tensor(a) == nullptr || per_tensor(b) == nullptr)
    return blob_.value(a).quantised == nullptr && blob_.value(b).quantised == nullptr;
  return per_tensor(a)->scale() == per_tensor(b)->scale() &&
         per_tensor(a)->zero_point() == per_tensor(b)->zero_point();
}

Value XnnpackValues::stored(uint32_t id) {
  Value& value = values_[id];
  if (!value) value = constant(tensor(id));
  return value;
}

Value XnnpackValues::constant(const xnn::Tensor& tensor) {
  if (tensor.constant() == 0) invalid_file("nothing before it gives the XNNPACK value {}", tensor.id());
  const Bytes bytes = blob_.constant(tensor.constant(), container_);
  Integers shape = numbers_of(tensor.dims());
  if (!has_nibbles(tensor.type()))
    return builder_.constant(bytes.as_tensor(storage_of(tensor.type()), shape));
  if (shape.size() != 2) unsupported("4-bit weights must be a matrix, but have {} axes", shape.size());
  const int64_t columns = std::exchange(shape[1], ceil_div(shape[1], int64_t{2}));
  return ir::unpack(builder_.constant(bytes.as_tensor(DType::kUInt8, shape)), 4, columns);
}

Value XnnpackValues::channel_scales(const xnn::PerChannel& channels) {
  if (channels.scale_constant() != 0) {
    return builder_.constant(blob_.constant(channels.scale_constant(), container_)
                                 .as_tensor(DType::kFloat32, {channels.scale_count()}));
  }
  const std::vector<double> scales = numbers_of<double>(channels.scales());
  return builder_.constant(ir::Tensor::from_reals(scales, {std::ssize(scales)}));
}

Value XnnpackValues::group_scales(const xnn::PerGroup& groups, const Shape& weights) {
  if (weights.size() != 2 || !constant_extents(weights) || groups.axis() != 0 || groups.group_size() < 1)
    unsupported("groups of {} are supported only along the rows of a constant matrix", groups.group_size());
  const Integers shape{weights[0].constant(), ceil_div(weights[1].constant(), int64_t{groups.group_size()})};
  if (groups.scale_constant() != 0)
    return builder_.constant(
        blob_.constant(groups.scale_constant(), container_).as_tensor(DType::kBFloat16, shape));
  if (const auto* bits = groups.bfloat16_scales()) {
    const auto bytes = std::as_bytes(std::span(bits->Data(), bits->size() * sizeof(uint16_t)));
    return builder_.constant({DType::kBFloat16, shape, std::vector(bytes.begin(), bytes.end())});
  }
  const std::vector<double> scales = numbers_of<double>(groups.scales());
  return reshape(builder_.constant(ir::Tensor::from_reals(scales, {std::ssize(scales)}, DType::kBFloat16)),
                 ir::to_shape(shape));
}

std::optional<Scaling> XnnpackValues::scaling(uint32_t id) {
  const xnn::QuantisedTensor* quantised = blob_.value(id).quantised;
  const xnn::Type type = tensor(id).type();
  if (is_float(storage_of(type)) || type == xnn::Type::PlainInt32) return std::nullopt;
  present(quantised, "the scale of a quantised XNNPACK value");
  const auto zero = [&](int64_t point) {
    return builder_.constant(ir::Tensor::from_integers({point}, {}, storage_of(type)));
  };
  if (const xnn::PerTensor* whole = per_tensor(id))
    return Scaling{builder_.scalar(whole->scale(), DType::kFloat32), zero(whole->zero_point())};
  const Value implied = zero(has_nibbles(type) ? kNibbleZero : 0);
  if (const xnn::PerChannel* channels = quantised->quantisation_as_PerChannel())
    return Scaling{channel_scales(*channels), implied, {stored(id).axis(channels->axis())}};
  const xnn::PerGroup& groups =
      present(quantised->quantisation_as_PerGroup(), "the scale of an XNNPACK value");
  return Scaling{group_scales(groups, stored(id).shape()), implied, {1, groups.group_size()}};
}

Value XnnpackValues::real(uint32_t id) {
  const std::optional<Scaling> by = scaling(id);
  if (by && by->scale.rank() > 0) return dequantize(stored(id), by->scale, by->zero, by->granularity);
  return unturned({stored(id)}, [&](const Values& x) {
    return by ? dequantize(x[0], by->scale, by->zero) : cast(x[0], DType::kFloat32);
  });
}

void XnnpackValues::set_input(uint32_t id, Value x) {
  const DType expected = storage_of(tensor(id).type());
  if (x.dtype() != expected) fail("it takes {}, but is given {}", name_of(expected), name_of(x.dtype()));
  const bool is_quantised_here = tensor(id).dynamic_type() != xnn::Type::Invalid;
  values_[id] = is_quantised_here ? through_int8(cast(x, DType::kFloat32), 1) : x;
}

void XnnpackValues::set_real(uint32_t id, Value x) {
  const xnn::Type type = tensor(id).type();
  if (const xnn::PerTensor* whole = per_tensor(id)) {
    set_scaled(id, unturned({x}, [&](const Values& y) { return y[0] * (1 / whole->scale()); }));
  } else if (is_dynamic(type)) {
    const xnn::QuantisedTensor& quantised = present(blob_.value(id).quantised, "how a value is quantised");
    const int64_t inner_axes =
        present(quantised.quantisation_as_PerToken(), "how a value is quantised").inner_axes();
    // The order of the axes that one scale covers does not matter.
    values_[id] = inner_axes >= kImageRank - 1
                      ? unturned({x}, [&](const Values& y) { return through_int8(y[0], inner_axes); })
                      : through_int8(x, inner_axes);
  } else if (blob_.value(id).quantised == nullptr) {
    values_[id] = unturned({x}, [&](const Values& y) { return cast(y[0], storage_of(type)); });
  } else {
    unsupported("a result with a scale for each channel is not supported");
  }
}

void XnnpackValues::set_scaled(uint32_t id, Value x) {
  const std::optional<Scaling> by = scaling(id);
  if (!by) invalid_file("an XNNPACK value of floats has a scale");
  values_[id] = unturned({x}, [&](const Values& y) {
    return quantize(y[0], builder_.scalar(1, DType::kFloat32), by->zero, by->zero.dtype());
  });
}

Value to_channels_last(Value x) { return transpose(x, {0, 2, 3, 1}); }

Value to_channels_first(Value x) { return transpose(x, {0, 3, 1, 2}); }

bool is_turned(Value x) {
  const auto* turn = x.made_by<ir::Transpose>();
  return turn != nullptr && turn->order == ir::Order{0, 2, 3, 1};
}

Value unturned(const Values& operands, const std::function<Value(const Values&)>& function) {
  const auto is_larger = [](Value x) { return x.rank() > kImageRank; };
  if (std::ranges::none_of(operands, is_turned) || std::ranges::any_of(operands, is_larger))
    return function(operands);
  Values images;
  for (const Value x : operands) {
    const Shape ones(static_cast<size_t>(kImageRank - x.rank()), 1);
    images.push_back(to_channels_first(reshape(x, join(ones, x.shape()))));
  }
  return to_channels_last(function(images));
}

}  // namespace ferrule::pte
