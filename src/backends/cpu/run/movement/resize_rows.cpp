#include "backends/cpu/run/movement/resize_rows.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <span>
#include <utility>

#include "backends/cpu/run/movement/indexed_runs.h"
#include "backends/cpu/run/movement/resize_blend.h"

namespace ferrule::cpu {
namespace {

/// Strides are in elements. `taps` is null for an unchanged axis.
struct Axis {
  int64_t x_extent;
  int64_t y_extent;
  int64_t x_stride;
  int64_t y_stride;
  const ResizeTaps* taps;
};

struct Layout {
  int64_t size;
  Axis channels;
  Axis row;
  size_t outer_count;
  Axis outer[kMaxRank];

  std::span<const Axis> outer_axes() const { return {outer, outer_count}; }
};

Layout lay_out(const ResizeJob& job) {
  Layout layout{static_cast<int64_t>(size_of(job.y.dtype)), {1, 1, 1, 1, nullptr}};
  Axis* axes = layout.outer;
  size_t count = 0;
  // An axis of extent 1 in y has stride 0, and belongs outermost.
  const auto distance = [](const Axis& axis) {
    return axis.y_extent == 1 ? kInt64Max : std::abs(axis.y_stride);
  };
  for (size_t i = 0; i < job.y.rank; ++i) {
    const ResizeTaps* taps = job.taps[i].width > 0 ? &job.taps[i] : nullptr;
    if (taps == nullptr && job.y.shape[i] == 1) continue;
    axes[count] = {job.x.shape[i], job.y.shape[i], job.x.strides[i], job.y.strides[i], taps};
    for (size_t at = count++; at > 0 && distance(axes[at - 1]) < distance(axes[at]); --at)
      std::swap(axes[at - 1], axes[at]);
  }
  if (axes[count - 1].taps == nullptr) layout.channels = axes[--count];
  size_t row = count - 1;
  while (axes[row].taps == nullptr) --row;
  layout.row = axes[row];
  std::copy(axes + row + 1, axes + count, axes + row);
  layout.outer_count = count - 1;
  return layout;
}

/// Calls `body(index, y_offset, thread)` for each row, with its index along the outer axes. Each task calls a
/// copy of its own.
template <class Body>
void for_each_row(const ResizeJob& job, const Layout& layout, ThreadPool* pool, int64_t cycles,
                  const Body& body) {
  const int64_t rows = job.y.count() / (layout.row.y_extent * layout.channels.y_extent);
  const int64_t tasks = task_count(job.threads, rows, cycles);
  parallel_for(pool, tasks, [&](int64_t task, size_t thread) {
    const int64_t begin = task_begin(task, tasks, rows);
    int64_t index[kMaxRank] = {};
    Body own_body = body;
    int64_t rest = begin;
    for (size_t i = layout.outer_count; i-- > 0; rest /= layout.outer[i].y_extent)
      index[i] = rest % layout.outer[i].y_extent;
    for (int64_t left = task_begin(task + 1, tasks, rows) - begin; left > 0; --left) {
      int64_t offset = 0;
      for (size_t i = 0; i < layout.outer_count; ++i) offset += index[i] * layout.outer[i].y_stride;
      own_body(index, offset, thread);
      for (size_t i = layout.outer_count; i-- > 0 && ++index[i] == layout.outer[i].y_extent;) index[i] = 0;
    }
  });
}

void resize_nearest(const ResizeJob& job, const Layout& layout, std::byte* y, std::byte* x,
                    ThreadPool* pool) {
  const int64_t size = layout.size;
  const Axis& channels = layout.channels;
  const IndexedRuns runs{channels.y_extent, channels.y_stride * size, channels.x_stride * size,
                         layout.row.y_stride * size};
  const MoveRuns gather = find_run_gatherer(runs, size);
  const std::span offsets(layout.row.taps->places, static_cast<size_t>(layout.row.y_extent));
  for (int64_t& offset : offsets) offset *= layout.row.x_stride * size;
  const int64_t cycles = job.y.count() / std::min<int64_t>(channels.y_extent, 4);
  const bool is_dense = channels.y_stride == 1 && layout.row.y_stride == channels.y_extent;
  const auto row_bytes = static_cast<size_t>(layout.row.y_extent * channels.y_extent * size);
  const std::byte* last_from = nullptr;
  const std::byte* last_to = nullptr;
  for_each_row(job, layout, pool, cycles,
               [&, last_from, last_to](const int64_t* index, int64_t y_offset, size_t /*thread*/) mutable {
                 int64_t x_offset = 0;
                 for (const Axis& axis : layout.outer_axes()) {
                   const int64_t output = *index++;
                   x_offset += (axis.taps != nullptr ? axis.taps->places[output] : output) * axis.x_stride;
                 }
                 std::byte* to = y + y_offset * size;
                 std::byte* from = x + x_offset * size;
                 if (is_dense && from == last_from) {
                   std::memmove(to, last_to, row_bytes);
                 } else {
                   gather(runs, to, from, offsets);
                 }
                 last_from = from;
                 last_to = to;
               });
}

/// Writes weight `i` of a table of float32 or float64.
void set_weight(void* weights, int64_t i, double weight, int64_t size) {
  const auto narrow = static_cast<float>(weight);
  std::byte* to = static_cast<std::byte*>(weights) + i * size;
  size == sizeof(float) ? std::memcpy(to, &narrow, sizeof(float)) : std::memcpy(to, &weight, sizeof(double));
}

/// Sums into `row` the rows of x that the outer axes' taps select, a batch of them at a time. Each
/// pixel of `row` has room for `band` channels.
void blend_outer_axes(const Layout& layout, const int64_t* index, int64_t channels, int64_t band,
                      BlendFunction blend, std::byte* row, const std::byte* x) {
  constexpr int64_t kBatch = 16;
  int64_t offsets[kBatch];
  double weights[kBatch];
  Blend sum{layout.row.x_extent,
            channels,
            band,
            1,
            layout.row.x_stride,
            layout.channels.x_stride,
            0,
            0,
            offsets,
            weights,
            false};
  if (channels == band && sum.from_step == band && sum.from_channel_step == 1)
    sum.channels *= std::exchange(sum.pixels, 1);
  int64_t tap[kMaxRank] = {};
  for (bool has_more = true; has_more;) {
    int64_t offset = 0;
    double weight = 1;
    has_more = false;
    for (size_t i = layout.outer_count; i-- > 0;) {
      const Axis& axis = layout.outer[i];
      if (axis.taps == nullptr) {
        offset += index[i] * axis.x_stride;
        continue;
      }
      const int64_t entry = index[i] * axis.taps->width + tap[i];
      offset += axis.taps->places[entry] * axis.x_stride;
      weight *= axis.taps->weights[entry];
      if (has_more) continue;
      has_more = ++tap[i] < axis.taps->width;
      if (!has_more) tap[i] = 0;
    }
    offsets[sum.taps] = offset;
    set_weight(weights, sum.taps, weight, layout.size);
    if (++sum.taps < kBatch && has_more) continue;
    blend(sum, row, x);
    sum.taps = 0;
    sum.accumulates = true;
  }
}

void resize_blended(const ResizeJob& job, const Layout& layout, std::byte* y, const std::byte* x,
                    ThreadPool* pool) {
  const int64_t size = layout.size;
  const BlendFunction blend = find_blend(size == sizeof(double), job.isa);
  const Axis& channels = layout.channels;
  const ResizeTaps& taps = *layout.row.taps;
  const int64_t band = std::min(channels.y_extent, kResizeChannels);
  for (int64_t i = 0; i < layout.row.y_extent * taps.width; ++i) {
    taps.places[i] *= band;
    // In place: a narrower weight covers only those that were read before it.
    double weight = 0;
    std::memcpy(&weight, taps.weights + i, sizeof(double));
    set_weight(taps.weights, i, weight, size);
  }
  const int64_t cycles =
      saturating_mul(job.y.count(), taps.width) / std::min<int64_t>(band, 6) + job.x.count() / 4;
  for_each_row(job, layout, pool, cycles, [&](const int64_t* index, int64_t y_offset, size_t thread) {
    std::byte* row = job.rows + static_cast<int64_t>(thread) * job.row_bytes;
    for (int64_t next = 0; next < channels.y_extent; next += band) {
      const int64_t width = std::min(band, channels.y_extent - next);
      blend_outer_axes(layout, index, width, band, blend, row, x + next * channels.x_stride * size);
      blend({layout.row.y_extent, width, layout.row.y_stride, channels.y_stride, 0, 1, taps.width, taps.width,
             taps.places, taps.weights, false},
            y + (y_offset + next * channels.y_stride) * size, row);
    }
  });
}

}  // namespace

void resize_rows(const ResizeJob& job, std::byte* y, std::byte* x, ThreadPool* pool) {
  const Layout layout = lay_out(job);
  job.is_nearest ? resize_nearest(job, layout, y, x, pool) : resize_blended(job, layout, y, x, pool);
}

}  // namespace ferrule::cpu
