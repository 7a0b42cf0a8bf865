#include "backends/cpu/run/winograd/winograd.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "backends/cpu/run/winograd/tiling.h"
#include "backends/cpu/run/winograd/transforms.h"

namespace ferrule::cpu {
namespace {

using namespace winograd;

/// With fewer tiles in a block, the weights could not arrive as fast as they are used.
constexpr int64_t kFewestBlockTiles = 18;
constexpr int64_t kMostBlockTiles = 96;

/// One thread's scratch, in floats: the transformed inputs come first. The points are an odd number of cache
/// lines apart, so that they fall in different sets.
struct Room {
  int64_t input_row, sum_row, input_point, sum_point;
  int64_t sums, zeros, size;

  Room(const Tiles& tiles, int64_t count)
      : input_row(
            round_up(tiles.terms() - tiles.channels + round_up(tiles.channels, kPanelWidth), kPanelWidth)),
        sum_row(std::min(kBlockColumns, round_up(tiles.outputs, kPanelWidth))),
        input_point(count * input_row | kPanelWidth),
        sum_point(count * sum_row | kPanelWidth),
        sums(tiles.points() * input_point),
        zeros(sums + tiles.points() * sum_point),
        size(zeros + input_row) {}
};

int64_t most_block_tiles(const Tiles& tiles, const Core& core) {
  const Room one(tiles, 1);
  const int64_t tile_bytes = tiles.points() * (one.input_row + one.sum_row) * int64_t{sizeof(float)};
  // The weights pass through the other half of L2.
  const int64_t fitting = core.l2_bytes / 2 / tile_bytes;
  return std::clamp(fitting / kTileRows * kTileRows, kFewestBlockTiles, kMostBlockTiles);
}

/// Where a tile's first output is.
struct Place {
  Offsets image;
  int64_t down, across;
};

class Task {
 public:
  Task(const ConvPlan& plan, const StepCall& call, Range block, size_t thread)
      : plan_(plan),
        call_(call),
        tiles_(plan.winograd.form, plan.geometry, plan.group_inputs, plan.group_outputs),
        transforms_(transforms_for(plan.isa, plan.winograd.form)),
        block_(block),
        room_(tiles_, plan.winograd.block_tiles),
        scratch_(reinterpret_cast<float*>(call.scratch) +
                 static_cast<int64_t>(thread) * plan.winograd.thread_floats) {}

  /// False if the results are not to be trusted.
  bool run(Range columns) const {
    std::fill_n(scratch_ + room_.zeros, room_.input_row, 0.0F);
    for_each_tile(block_, [&](int64_t row, const Place& place) { transform_inputs(row, place); });
    bool is_safe = true;
    for (int64_t column = columns.begin; is_safe && column < columns.end; column += kBlockColumns) {
      const int64_t width = std::min(kBlockColumns, columns.end - column);
      multiply(column, round_up(width, kPanelWidth));
      const OutputTile first = first_output_tile(column, width);
      for_each_tile(block_, [&](int64_t row, const Place& place) {
        is_safe = write_outputs(row, place, first) && is_safe;
      });
    }
    return is_safe;
  }

 private:
  template <class Body>
  void for_each_tile(Range range, const Body& body) const {
    const ConvAxis* axes = plan_.geometry.axes;
    const int64_t width = tiles_.across.tiles();
    const int64_t height = tiles_.down.tiles();
    for (int64_t tile = range.begin; tile < range.end;) {
      const int64_t image = tile / width / height;
      Place place{axes[0].strides * (image / axes[1].outputs) + axes[1].strides * (image % axes[1].outputs),
                  tiles_.down.first_output(tile / width % height)};
      for (int64_t index = tile % width; index < width && tile < range.end; ++index, ++tile) {
        place.across = tiles_.across.first_output(index);
        body(tile - range.begin, place);
      }
    }
  }

  void transform_inputs(int64_t row, const Place& place) const {
    const ConvAxis& down = tiles_.down.axis;
    const ConvAxis& across = tiles_.across.axis;
    const int64_t height = tiles_.down.points();
    const int64_t width = tiles_.across.points();
    const float* x = call_.operand<const float>(kInput) + place.image.x;
    const float* zeros = scratch_ + room_.zeros;
    Points to{scratch_ + row * room_.input_row, room_.input_point};
    for (int64_t top = 0; top < down.size; top += tiles_.down.taps()) {
      for (int64_t left = 0; left < across.size; left += kTaps, to.data += tiles_.channels) {
        const float* inputs[kMostPoints];
        const float** next = inputs;
        for (int64_t i = 0; i < height; ++i) {
          const int64_t h = place.down * down.stride + (top + i) * down.dilation - down.padding;
          const int64_t first = place.across + left * across.dilation - across.padding;
          const int64_t extent = h >= 0 && h < down.inputs ? across.inputs : 0;
          for (int64_t j = 0, w = first; j < width; ++j, w += across.dilation)
            *next++ = w >= 0 && w < extent ? x + (h * down.strides.x + w * across.strides.x) : zeros;
        }
        transforms_.of_inputs(inputs, tiles_.channels, to);
      }
    }
  }

  void multiply(int64_t column, int64_t columns) const {
    const Run run{0, 0, tiles_.terms()};
    Product product{.a = scratch_,
                    .a_stride = room_.input_row,
                    .rows = block_.end - block_.begin,
                    .panels = plan_.winograd.weights + column * tiles_.points() * run.depth,
                    .panel_stride = run.depth * kPanelWidth,
                    .columns = columns,
                    .runs = {&run, 1},
                    .depth = run.depth,
                    .sink = {scratch_ + room_.sums, room_.sum_row}};
    for (int64_t point = 0; point < tiles_.points(); ++point) {
      const float* next = product.panels + columns * run.depth;
      product.lookahead = Lookahead::over_panels(next, product.panel_stride, run.depth, product.rows);
      if (plan_.winograd.fetches_images) fetch_images(point, column, columns);
      plan_.multiplier->multiply(product);
      product.a += room_.input_point;
      product.panels = next;
      product.sink.y += room_.sum_point;
    }
  }

  /// Asks for the pixels of a tile that its outputs cover, in one operand.
  void fetch_pixels(const float* data, int64_t Offsets::*operand, const Place& place, Range channels) const {
    if (data == nullptr) return;
    const auto& [down, across, images, inputs, outputs] = tiles_;
    // Unsigned, since pixels past the edge are asked for too.
    const auto bytes = [](int64_t floats) { return static_cast<uintptr_t>(floats) * sizeof(float); };
    const uintptr_t line = bytes(down.axis.strides.*operand);
    const uintptr_t step = bytes(across.axis.strides.*operand);
    const uintptr_t first = reinterpret_cast<uintptr_t>(data) + bytes(place.image.*operand) +
                            line * static_cast<uintptr_t>(place.down) +
                            step * static_cast<uintptr_t>(place.across);
    for (uintptr_t i = 0; std::cmp_less(i, down.tile); ++i) {
      for (uintptr_t j = 0; std::cmp_less(j, across.tile); ++j) {
        for (int64_t channel = channels.begin; channel < channels.end; channel += kPanelWidth)
          prefetch(first + i * line + j * step + bytes(channel));
      }
    }
  }

  /// With each point, a share of what the transforms will next touch: this block's results, and the next
  /// one's x.
  void fetch_images(int64_t point, int64_t column, int64_t columns) const {
    const int64_t count = block_.end - block_.begin;
    const Range part{block_.begin + point * count / tiles_.points(),
                     block_.begin + (point + 1) * count / tiles_.points()};
    const Range channels{column, column + columns};
    for_each_tile(part, [&](int64_t /*row*/, const Place& place) {
      fetch_pixels(call_.operand<float>(kProductInputs), &Offsets::y, place, channels);
      fetch_pixels(call_.operand<float>(kBefore), &Offsets::before, place, channels);
    });
    if (column + columns < tiles_.outputs) return;
    for_each_tile({part.begin + count, std::min(part.end + count, tiles_.count())},
                  [&](int64_t /*row*/, Place place) {
                    // The tiles before it have read its first row and column.
                    ++place.down;
                    ++place.across;
                    fetch_pixels(call_.operand<float>(kInput), &Offsets::x, place, {0, tiles_.channels});
                  });
  }

  OutputTile first_output_tile(int64_t column, int64_t width) const {
    // A step that is never taken counts as 0, since its product with a stride might overflow.
    const auto step_of = [](const ConvAxis& axis) {
      return axis.strides * std::min(axis.dilation, axis.outputs);
    };
    const Offsets line = step_of(tiles_.down.axis);
    OutputTile tile{sink_along(plan_.sink(call_), {}, step_of(tiles_.across.axis)),
                    line.y,
                    line.before,
                    line.after,
                    0,
                    0,
                    width};
    tile.sink.skip_columns(column);
    return tile;
  }

  bool write_outputs(int64_t row, const Place& place, OutputTile tile) const {
    tile.height = tiles_.down.outputs_from(place.down);
    tile.width = tiles_.across.outputs_from(place.across);
    const Offsets at =
        place.image + tiles_.down.axis.strides * place.down + tiles_.across.axis.strides * place.across;
    tile.sink.move(at.y, at.before, at.after);
    return transforms_.of_sums({scratch_ + room_.sums + row * room_.sum_row, room_.sum_point}, tile);
  }

  const ConvPlan& plan_;
  const StepCall& call_;
  Tiles tiles_;
  Transforms transforms_;
  Range block_;
  Room room_;
  float* scratch_;
};

bool convolve(const void* opaque, const StepCall& call) {
  const auto& plan = *static_cast<const ConvPlan*>(opaque);
  const WinogradPlan& cut = plan.winograd;
  const int64_t count = Tiles(cut.form, plan.geometry, plan.group_inputs, plan.group_outputs).count();
  std::atomic<bool> is_safe{true};
  parallel_for(
      plan.is_threaded ? call.pool : nullptr, cut.blocks * cut.shares, [&](int64_t task, size_t thread) {
        const Range block = task_share(task / cut.shares, cut.blocks, count, kTileRows);
        const Range columns = task_share(task % cut.shares, cut.shares, plan.group_outputs, kBlockColumns);
        if (is_safe.load(std::memory_order_relaxed) && !call.is_cancelled() &&
            !Task(plan, call, block, thread).run(columns))
          is_safe.store(false, std::memory_order_relaxed);
      });
  // The transforms spread an infinity, a NaN or a huge value's rounding over its tile, where the window would
  // not.
  return is_safe.load(std::memory_order_relaxed) || convolve_with_panels(opaque, call);
}

}  // namespace

Execute prepare_winograd(const StepSetup& step, ConvPlan& plan) {
  const ConvAxis& depths = plan.geometry.axes[1];
  if (step.derived.data == nullptr || depths.padding != 0 || depths.outputs > depths.inputs) return nullptr;
  WinogradPlan& cut = plan.winograd;
  cut = {static_cast<TileForm>(step.derived.variant), static_cast<const float*>(step.derived.data)};
  const Tiles tiles(cut.form, plan.geometry, plan.group_inputs, plan.group_outputs);
  // Other channels than those of the bounds would not fit the derived weights.
  if (tiles.weight_bytes() != step.derived.bytes || !saves_time(tiles)) {
    return nullptr;
  }
  const int64_t strips = ceil_div(tiles.count(), kTileRows);
  const int64_t column_blocks = ceil_div(tiles.outputs, kBlockColumns);
  const auto threads = static_cast<int64_t>(plan.is_threaded ? step.threads : 1);
  cut.blocks = ceil_div(strips, most_block_tiles(tiles, step.core) / kTileRows);
  cut.shares = std::min(ceil_div(threads, cut.blocks), column_blocks);
  if (cut.shares == 1) cut.blocks = std::min(round_up(cut.blocks, threads), strips);
  cut.block_tiles = std::min(ceil_div(strips, cut.blocks) * kTileRows, tiles.count());
  cut.fetches_images = saturating_mul(step.outputs[0].count(), sizeof(float)) > step.core.l2_bytes &&
                       tiles.down.tile > 1 && tiles.down.axis.dilation == 1 &&
                       tiles.across.axis.dilation == 1;
  cut.thread_floats = Room(tiles, cut.block_tiles).size;
  return convolve;
}

int64_t winograd_scratch_bytes(const StepSetup& step) {
  if (step.derived.data == nullptr) return 0;
  const std::optional<Tiles> tiles = tiles_at_bounds(step, static_cast<TileForm>(step.derived.variant));
  if (!tiles) return 0;
  const Room room(*tiles, std::min(tiles->count(), most_block_tiles(*tiles, step.core)));
  return saturating_mul(room.size, static_cast<int64_t>(step.threads * sizeof(float)));
}

}  // namespace ferrule::cpu
