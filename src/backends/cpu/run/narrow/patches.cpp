#include "backends/cpu/run/narrow/patches.h"

#include <cstring>

namespace ferrule::cpu::narrow {
namespace {

int64_t input_of(const ConvAxis& axis, int64_t output, int64_t tap) {
  return output * axis.stride + tap * axis.dilation - axis.padding;
}

bool is_inside(const ConvAxis& axis, int64_t input) { return input >= 0 && input < axis.inputs; }

/// One row of taps, for outputs along one line. `line` is the offset of that line of x.
void gather_line(const Patches& patches, const std::byte* x, int64_t line, Range outputs, uint8_t padding,
                 std::byte* to, int64_t to_stride) {
  const ConvAxis axis = patches.geometry.axes[kPositionAxes - 1];
  const int64_t element_bytes = patches.element_bytes;
  const int64_t tap_bytes = patches.channels * element_bytes;
  const int64_t run_bytes = axis.size * tap_bytes;
  const bool joins_taps = axis.size == 1 || (axis.dilation == 1 && axis.strides.x == patches.channels);
  const int64_t last_piece = (patches.last_element + 1) * element_bytes - Patches::kSlack;
  for (int64_t output = outputs.begin; output < outputs.end; ++output, to += to_stride) {
    const int64_t first = input_of(axis, output, 0);
    if (joins_taps && first >= 0 && first + axis.size <= axis.inputs) {
      const int64_t at = (line + first * axis.strides.x) * element_bytes;
      if (run_bytes <= Patches::kSlack && at <= last_piece) {
        std::memcpy(to, x + at, Patches::kSlack);
      } else {
        std::memcpy(to, x + at, static_cast<size_t>(run_bytes));
      }
      continue;
    }
    for (int64_t tap = 0; tap < axis.size; ++tap) {
      const int64_t input = input_of(axis, output, tap);
      if (is_inside(axis, input)) {
        std::memcpy(to + tap * tap_bytes, x + (line + input * axis.strides.x) * element_bytes,
                    static_cast<size_t>(tap_bytes));
      } else {
        std::memset(to + tap * tap_bytes, padding, static_cast<size_t>(tap_bytes));
      }
    }
  }
}

}  // namespace

void Patches::gather(const void* x, int64_t group, Range rows, uint8_t padding, std::byte* to,
                     int64_t to_stride) const {
  const auto& [batches, depths, heights, widths] = geometry.axes;
  const int64_t run_bytes = widths.size * channels * element_bytes;
  for (int64_t row = rows.begin; row < rows.end;) {
    const int64_t line = row / widths.outputs;
    const int64_t plane = line / heights.outputs;
    const int64_t first = row - line * widths.outputs;
    const Range outputs{first, std::min(widths.outputs, first + rows.end - row)};
    std::byte* run = to + (row - rows.begin) * to_stride;
    for (int64_t td = 0; td < depths.size; ++td) {
      const int64_t d = input_of(depths, plane % depths.outputs, td);
      for (int64_t th = 0; th < heights.size; ++th, run += run_bytes) {
        const int64_t h = input_of(heights, line % heights.outputs, th);
        if (is_inside(depths, d) && is_inside(heights, h)) {
          const int64_t offset = plane / depths.outputs * batches.strides.x + d * depths.strides.x +
                                 h * heights.strides.x + group * channels;
          gather_line(*this, static_cast<const std::byte*>(x), offset, outputs, padding, run, to_stride);
          continue;
        }
        for (int64_t i = 0; i < outputs.end - first; ++i)
          std::memset(run + i * to_stride, padding, static_cast<size_t>(run_bytes));
      }
    }
    row += outputs.end - first;
  }
}

}  // namespace ferrule::cpu::narrow
