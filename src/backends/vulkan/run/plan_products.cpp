// Products, and the pools that share their windows.
#include "backends/cpu/run/panels.h"
#include "backends/vulkan/run/dispatch.h"

namespace ferrule::vulkan {
namespace {

/// The slots of shaders/product.glsl.
enum Slot : size_t { kY, kA, kB, kBias, kSlope, kBefore, kAfter };

enum class Windows { kNone, kForward, kTransposed };

constexpr size_t kChannels = 4;

struct Product {
  std::vector<Axis> batch;
  std::vector<Axis> rows;
  int64_t columns = 0;
  /// The depth is taps times channels.
  int64_t taps = 1;
  int64_t channels = 0;
  int64_t a_stride = 1;
  int64_t b_stride = cpu::kPanelWidth;
  int64_t b_column_stride = 1;
  int64_t b_panel_stride = 0;
  /// Each column reads its own channel of A.
  bool is_depthwise = false;
  Windows windows = Windows::kNone;
  fb::Activation activation;
};

/// The outputs that one thread of the direct shader computes, or one group of the tiled one.
struct Block {
  uint32_t rows;
  uint32_t columns;
  bool is_tile = false;
};

Block block_for(const Product& product, int64_t rows, int64_t depth) {
  constexpr Block kTile{32, 64, true};
  // Up to here one thread sums a row soon enough, and accurately enough.
  constexpr int64_t kMostDirectDepth = 8192;
  const int64_t columns = product.columns;
  if (product.is_depthwise) return {1, 4};
  const bool fills_tiles =
      4 * rows * columns > 3 * round_up(rows, kTile.rows) * round_up(columns, kTile.columns);
  if (fills_tiles || depth > kMostDirectDepth) return kTile;
  return rows < 4 ? Block{1, 1} : Block{4, columns < 4 ? 1U : 8U};
}

void describe(const Product& product, Dispatch& dispatch) {
  const int64_t rows = count_of(product.rows);
  const int64_t depth = saturating_mul(product.taps, product.channels);
  const Block block = block_for(product, rows, depth);
  const auto has = [&](Slot slot) { return dispatch.operands[slot].present(); };
  dispatch.variant = {
      block.is_tile ? Shader::kProductTiled : Shader::kProductDirect,
      {costly_bit(false, product.activation.kind()), static_cast<uint32_t>(product.windows),
       dispatch.operands[kB].is_half_panels, block.rows, block.columns, product.is_depthwise}};
  dispatch.parameters.rank = dispatch.add_axes(product.batch);
  const int row_rank = dispatch.add_axes(product.rows);
  dispatch.set_arguments(rows, product.columns, depth, row_rank, product.channels, product.a_stride,
                         product.b_stride, product.b_column_stride, product.b_panel_stride, has(kBias),
                         has(kSlope), has(kBefore), has(kAfter), product.activation.kind(),
                         product.activation.alpha(), product.activation.beta());
  const int64_t blocks =
      count_of(product.batch) * ceil_div(rows, block.rows) * ceil_div(product.columns, block.columns);
  if (block.is_tile) return dispatch.set_groups(blocks, blocks);
  dispatch.set_threads(blocks);
}

/// Whether each output reads just the input at its own place, as a dense layer's does.
bool is_pointwise(const Step& step) {
  for (uint32_t i = 0; i < 3; ++i) {
    const fb::Window& window = *step.as<fb::Conv>().windows()->Get(i);
    if (window.size() != 1 || window.stride() != 1 || step.sizes[i] != 0 ||
        step.inputs[0].shape[i + 1] != step.output.shape[i + 1])
      return false;
  }
  return true;
}

Axis row_axis(const Dispatch& dispatch, size_t index) {
  Axis axis = dispatch.axis(index, dispatch.operands[kY].shape[index]);
  axis.strides[kB] = axis.strides[kBias] = axis.strides[kSlope] = 0;
  return axis;
}

/// Fills in what shaders/windows.glsl needs. `axes` begin with N, D, H and W.
void add_windows(const Step& step, const flatbuffers::Vector<const fb::Window*>& windows, bool is_transposed,
                 std::vector<Axis>& axes, Dispatch& dispatch) {
  const View& x = step.inputs[0];
  for (uint32_t i = 0; i < 3; ++i) {
    const fb::Window& window = *windows[i];
    const int64_t entries[] = {window.size(), window.stride(), window.dilation(), x.shape[i + 1],
                               x.strides[i + 1]};
    for (size_t entry = 0; entry < std::size(entries); ++entry)
      dispatch.parameters.list[entry][i] = dispatch.word(entries[entry]);
    Axis& axis = axes[i + 1];
    axis.strides[kA] = 0;
    axis.strides[Dispatch::kCoordinates + i] = is_transposed ? 1 : window.stride();
    dispatch.parameters.starts[Dispatch::kCoordinates + i] =
        dispatch.word(is_transposed ? step.sizes[i] : -step.sizes[i]);
    // The furthest coordinate must fit too.
    dispatch.word(saturating_add(saturating_mul(axis.extent, window.stride()),
                                 int64_t{window.size()} * window.dilation()));
  }
}

}  // namespace

Dispatch plan_dense(const Step& step) {
  Dispatch dispatch({}, step.output, step.inputs);
  describe({.rows = {row_axis(dispatch, 0)},
            .columns = step.output.shape[1],
            .channels = step.inputs[0].shape[1],
            .b_panel_stride = step.inputs[1].strides[1],
            .activation = *step.as<fb::Dense>().epilogue()->activation()},
           dispatch);
  return dispatch;
}

Dispatch plan_matmul(const Step& step) {
  Dispatch dispatch({}, step.output, step.inputs);
  const View& a = step.inputs[0];
  const View& b = step.inputs[1];
  const size_t last = a.rank - 1;
  describe({.batch = dispatch.axes(last - 1),
            .rows = {row_axis(dispatch, last - 1)},
            .columns = b.shape[last],
            .channels = a.shape[last],
            .a_stride = a.strides[last],
            .b_stride = b.strides[last - 1],
            .b_column_stride = b.strides[last],
            .b_panel_stride = saturating_mul(cpu::kPanelWidth, b.strides[last])},
           dispatch);
  return dispatch;
}

Dispatch plan_conv(const Step& step) {
  Dispatch dispatch({}, step.output, step.inputs);
  const auto& conv = step.as<fb::Conv>();
  const View& weights = step.inputs[1];
  const bool is_depthwise = conv.weights() == fb::ConvWeights::Depthwise;
  const int64_t groups = is_depthwise ? 1 : conv.groups();
  const int64_t columns = step.output.shape[kChannels] / groups;
  const int64_t channels = step.inputs[0].shape[kChannels] / conv.groups();
  Product product{
      .batch = {{groups, {columns, channels, weights.strides[0], columns, columns, columns, columns}}},
      .columns = columns,
      .channels = channels,
      .b_panel_stride = weights.strides[1],
      .is_depthwise = is_depthwise,
      .activation = *conv.epilogue()->activation()};
  for (size_t axis = 0; axis < kChannels; ++axis) product.rows.push_back(row_axis(dispatch, axis));
  for (const fb::Window* window : *conv.windows())
    product.taps = saturating_mul(product.taps, window->size());
  if (!is_pointwise(step)) {
    product.windows = conv.transposed() ? Windows::kTransposed : Windows::kForward;
    add_windows(step, *conv.windows(), conv.transposed(), product.rows, dispatch);
  }
  describe(product, dispatch);
  return dispatch;
}

Dispatch plan_pool(const Step& step) {
  constexpr size_t kPaddedEnds = 5;
  Dispatch dispatch({Shader::kPool}, step.output, step.inputs);
  std::vector<Axis> axes = dispatch.axes(step.output.rank);
  add_windows(step, *step.as<fb::Pool>().windows(), false, axes, dispatch);
  const int64_t* extents = step.inputs[0].shape;
  dispatch.set_entry(kPaddedEnds, extents[1] + step.sizes[3], extents[2] + step.sizes[4],
                     extents[3] + step.sizes[5]);
  dispatch.set_arguments(step.as<fb::Pool>().kind());
  dispatch.spread_over(axes);
  return dispatch;
}

Dispatch plan_attention(const Step& step) {
  constexpr int64_t kTileQueries = 8;
  constexpr int64_t kTileColumns = 64;
  Dispatch dispatch({Shader::kAttention}, step.output, step.inputs);
  const View& y = step.output;
  const View& q = step.inputs[0];
  const View& k = step.inputs[1];
  const View& mask = step.inputs[3];
  dispatch.parameters.rank = dispatch.add_axes(dispatch.axes(2));
  dispatch.set_arguments(y.shape[2], k.shape[2], k.shape[3], y.shape[3], y.strides[2], q.strides[2],
                         k.strides[2], k.strides[3], step.inputs[2].strides[2], mask.present(),
                         mask.strides[2], mask.strides[3], step.as<fb::Attention>().scale());
  const int64_t tiles =
      y.shape[0] * y.shape[1] * ceil_div(y.shape[2], kTileQueries) * ceil_div(y.shape[3], kTileColumns);
  dispatch.set_groups(tiles, tiles);
  return dispatch;
}

}  // namespace ferrule::vulkan
