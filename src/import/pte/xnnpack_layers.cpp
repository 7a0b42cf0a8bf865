#include "import/pte/xnnpack_layers.h"

#include <cmath>

#include "executorch/headers.h"
#include "import/common/formulas.h"
#include "ir/ops/matmul.h"
#include "ir/ops/resize.h"

namespace ferrule::pte {
namespace {

/// The ids of a product's operands.
struct ProductIds {
  uint32_t input, weights, bias, output;
};

/// Two windows, for the images `x` [N, C, H, W].
template <class Table>
std::vector<ir::Window> windows_of(const Table& table, Value x, bool is_dilated) {
  std::vector<ir::Window> windows{
      {table.height(), table.stride_height(), is_dilated ? table.dilation_height() : 1, table.pad_top(),
       table.pad_bottom()},
      {table.width(), table.stride_width(), is_dilated ? table.dilation_width() : 1, table.pad_left(),
       table.pad_right()}};
  for (size_t i = 0; i < windows.size() && (table.flags() & xnn::kSamePadding) != 0; ++i) {
    ir::Window& window = windows[i];
    const Size& extent = x.shape()[i + 2];
    if (window.stride == 0) fail("a stride cannot be 0");
    const Size total = max((ceil_div(extent, window.stride) - 1) * window.stride + window.span() - extent, 0);
    window.pad_before = floor_div(total, 2);
    window.pad_after = total - window.pad_before;
  }
  return windows;
}

/// Whether XNNPACK sums it in integers. The weights' scales must not vary along the sum.
bool is_integer_product(XnnpackValues& values, const ProductIds& ids, int output_axis) {
  if (values.per_tensor(ids.input) == nullptr || values.per_tensor(ids.output) == nullptr) return false;
  const std::optional<Scaling> weights = values.scaling(ids.weights);
  return weights && values.scaling(ids.input) && weights->granularity.block == 0 &&
         (weights->scale.rank() == 0 || weights->granularity.axis == output_axis) &&
         (ids.bias == xnn::kNoValue || values.stored(ids.bias).dtype() == DType::kInt32);
}

/// From int32 sums, whose channels have `trailing` axes after them, to the output's steps.
Value requantised(XnnpackValues& values, const xnn::Node& node, const ProductIds& ids, Value sums,
                  int trailing) {
  const auto along_channels = [&](Value x) { return with_trailing_axes(x, x.rank() + trailing); };
  if (ids.bias != xnn::kNoValue) sums = sums + along_channels(values.stored(ids.bias));
  const float step = values.per_tensor(ids.output)->scale();
  const Value factor = values.scaling(ids.weights)->scale * values.per_tensor(ids.input)->scale() / step;
  return limited(cast(sums, DType::kFloat32) * along_channels(factor), node, step);
}

void fully_connected(XnnpackValues& values, const xnn::Node& node, const xnn::FullyConnected& table) {
  const ProductIds ids{table.input(), table.weights(), table.bias(), table.output()};
  const bool is_transposed = (table.flags() & xnn::kTransposeWeights) != 0;
  if ((table.flags() & ~xnn::kTransposeWeights) != 0)
    unsupported("the flags {} are not supported", table.flags());
  const auto columns = [&](Value weights) {
    return transpose(weights, is_transposed ? ir::Order{0, 1} : ir::Order{1, 0});
  };
  if (is_integer_product(values, ids, is_transposed ? 1 : 0) && values.stored(ids.input).rank() > 1) {
    const Value sums = integer_matmul(values.stored(ids.input), columns(values.stored(ids.weights)),
                                      values.scaling(ids.input)->zero, values.scaling(ids.weights)->zero);
    return values.set_scaled(ids.output, requantised(values, node, ids, sums, 0));
  }
  Value y = matmul(values.real(ids.input), columns(values.real(ids.weights)));
  if (ids.bias != xnn::kNoValue) y = y + values.real(ids.bias);
  values.set_real(ids.output, limited(y, node));
}

void convolution(XnnpackValues& values, const xnn::Node& node, const xnn::Convolution& table) {
  const ProductIds ids{table.input(), table.weights(), table.bias(), table.output()};
  const bool is_depthwise = node.node_type() == xnn::AnyNode::DepthwiseConvolution;
  const ir::Order order = is_depthwise ? ir::Order{3, 0, 1, 2} : ir::Order{0, 3, 1, 2};
  ir::Conv conv;
  conv.windows = windows_of(table, to_channels_first(values.stored(ids.input)), true);
  conv.groups = table.groups();
  conv.transposed = node.node_type() == xnn::AnyNode::TransposedConvolution;
  if (conv.transposed) {
    if (table.flags() != 0) unsupported("the flags {} are not supported", table.flags());
    conv.windows[0].pad_after = conv.windows[0].pad_after - table.extra_height();
    conv.windows[1].pad_after = conv.windows[1].pad_after - table.extra_width();
  }
  if (is_integer_product(values, ids, order[0])) {
    const Value x = to_channels_first(values.stored(ids.input));
    const Value weights = transpose(values.stored(ids.weights), order);
    const Value zero = values.scaling(ids.input)->zero;
    const Value weights_zero = values.scaling(ids.weights)->zero;
    const auto centred = [](Value y, Value point) {
      return dequantize(y, y.builder().scalar(1, DType::kFloat32), point);
    };
    const Value sums =
        conv.transposed
            ? cast(ir::conv(centred(x, zero), centred(weights, weights_zero), {}, conv), DType::kInt32)
            : integer_conv(x, weights, zero, weights_zero, conv);
    return values.set_scaled(ids.output, to_channels_last(requantised(values, node, ids, sums, 2)));
  }
  const Value y =
      ir::conv(to_channels_first(values.real(ids.input)), transpose(values.real(ids.weights), order),
               ids.bias != xnn::kNoValue ? values.real(ids.bias) : Value(), conv);
  values.set_real(ids.output, to_channels_last(limited(y, node)));
}

void pooling(XnnpackValues& values, const xnn::Node& node, const xnn::Pooling& table, PoolKind kind) {
  const Value x = to_channels_first(values.real(table.input()));
  ir::Pool pool;
  pool.kind = kind;
  pool.windows = windows_of(table, x, kind == PoolKind::kMax);
  values.set_real(table.output(), to_channels_last(limited(ir::pool(x, pool)[0], node)));
}

void arg_max_pooling(XnnpackValues& values, const xnn::ArgMaxPooling& table) {
  if ((table.flags() & xnn::kSamePadding) != 0) unsupported("the flags {} are not supported", table.flags());
  const Value x = to_channels_first(values.real(table.input()));
  ir::Pool pool;
  pool.with_places = true;
  pool.windows = {{table.width(), table.width(), 1, table.pad_left(), table.pad_right()},
                  {table.height(), table.height(), 1, table.pad_top(), table.pad_bottom()}};
  // With the columns first, so that the same one of equal elements wins.
  const Values found = ir::pool(transpose(x, {0, 1, 3, 2}), pool);
  const Value height = size_scalar(x.builder(), x.extent(2));
  const Value column = binary(BinaryKind::kMod, found[1] / height + table.pad_left(), table.width());
  const Value row =
      binary(BinaryKind::kMod, binary(BinaryKind::kMod, found[1], height) + table.pad_top(), table.height());
  values.set_real(table.output(), transpose(found[0], {0, 3, 2, 1}));
  values.set_stored(table.indices(), transpose(column * table.height() + row, {0, 3, 2, 1}));
}

/// Whether the axes stay is told by the output's rank, since old blobs keep them without the flag.
void global_average(XnnpackValues& values, const xnn::Node& node, const xnn::Unary& table) {
  const Value x = to_channels_first(values.real(table.input()));
  const bool keeps_axes = std::cmp_equal(count_of(values.tensor(table.output()).dims()), x.rank());
  const Value y = limited(reduce(ReduceKind::kMean, x, {2, 3}, keeps_axes), node);
  values.set_real(table.output(), keeps_axes ? to_channels_last(y) : y);
}

void resize_bilinear(XnnpackValues& values, const xnn::ResizeBilinear& table) {
  ir::Resize resize;
  resize.kind = ResizeKind::kLinear;
  if ((table.flags() & xnn::kAsymmetricResize) != 0) resize.coordinates = Coordinates::kAsymmetric;
  if ((table.flags() & xnn::kAlignCorners) != 0) resize.coordinates = Coordinates::kAlignCorners;
  resize.resized = {2, 3};
  resize.extents = {table.height(), table.width()};
  const Value x = to_channels_first(values.real(table.input()));
  values.set_real(table.output(), to_channels_last(ir::resize(x, {}, {}, resize)));
}

}  // namespace

bool lift_layer(XnnpackValues& values, const xnn::Node& node) {
  using enum xnn::AnyNode;
  switch (node.node_type()) {
    case FullyConnected:
      fully_connected(values, node, *node.node_as_FullyConnected());
      return true;
    case Convolution:
    case DepthwiseConvolution:
    case TransposedConvolution:
      convolution(values, node, *static_cast<const xnn::Convolution*>(node.node()));
      return true;
    case MaxPooling:
      pooling(values, node, *node.node_as_MaxPooling(), PoolKind::kMax);
      return true;
    case AveragePooling:
      pooling(values, node, *node.node_as_AveragePooling(), PoolKind::kAverage);
      return true;
    case ArgMaxPooling:
      arg_max_pooling(values, *node.node_as_ArgMaxPooling());
      return true;
    case GlobalAveragePooling:
      global_average(values, node, *node.node_as_GlobalAveragePooling());
      return true;
    case ResizeBilinear:
      resize_bilinear(values, *node.node_as_ResizeBilinear());
      return true;
    default:
      return false;
  }
}

Value limited(Value x, const xnn::Node& node, float scale) {
  if (node.limits() == nullptr) return x;
  const float low = node.limits()->min() / scale;
  const float high = node.limits()->max() / scale;
  if (!(low <= high)) fail("its output cannot be limited to {}..{}", low, high);
  if (high != INFINITY) return unary(x, UnaryKind::kClamp, low, high);
  if (low == 0) return unary(x, UnaryKind::kRelu);
  return low == -INFINITY ? x : unary(x, UnaryKind::kClamp, low, high);
}

}  // namespace ferrule::pte
