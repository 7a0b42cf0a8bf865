#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require
// Each thread computes a small block in registers, with no shared memory: for depthwise convolutions, and for
// products that would leave much of a tile empty.
#include "product.glsl"

layout(constant_id = 3) const int kRows = 1;
layout(constant_id = 4) const int kColumns = 1;
// Each column reads its own channel of A.
layout(constant_id = 5) const bool kIsDepthwise = false;

void main() {
  if (thread_index() >= count) return;
  const int column_blocks = (columns + kColumns - 1) / kColumns;
  const int row_blocks = (rows + kRows - 1) / kRows;
  const int line = thread_index() / column_blocks;
  const int first_column = (thread_index() - line * column_blocks) * kColumns;
  const int matrix = line / row_blocks;
  const int first_row = (line - matrix * row_blocks) * kRows;
  const Tracks batch = locate(matrix);

  ivec4 sources[kRows];
  float sums[kRows * kColumns];
  [[unroll]] for (int r = 0; r < kRows; ++r) sources[r] = source_of(batch, first_row + r);
  [[unroll]] for (int i = 0; i < kRows * kColumns; ++i) sums[i] = 0;

  ivec3 tap = ivec3(0);
  int channel = 0;
  for (int k = 0; k < depth; ++k) {
    float a[kRows];
    [[unroll]] for (int c = 0; c < kColumns; ++c) {
      const int column = min(first_column + c, columns - 1);
      const float b = weight_at(batch.low.z + offset_of_column(column) + k * b_stride);
      [[unroll]] for (int r = 0; r < kRows; ++r) {
        if (c == 0 || kIsDepthwise) a[r] = a_at(sources[r], tap * DILATIONS, kIsDepthwise ? column : channel);
        sums[r * kColumns + c] += a[r] * b;
      }
    }
    if (++channel == channels) {
      channel = 0;
      if (++tap.z == WINDOW_SIZES.z) tap.yz = ivec2(tap.y + 1, 0);
      if (tap.y == WINDOW_SIZES.y) tap.xy = ivec2(tap.x + 1, 0);
    }
  }

  // The sums move up one at a time, since an index that varies would take them out of registers.
  for (int row = first_row; row < min(first_row + kRows, rows); ++row) {
    const Tracks at = locate_row(batch, row);
    for (int column = first_column; column < min(first_column + kColumns, columns); ++column) {
      finish(at, column, sums[0]);
      [[unroll]] for (int c = 1; c < kColumns; ++c) sums[c - 1] = sums[c];
    }
    [[unroll]] for (int i = kColumns; i < kRows * kColumns; ++i) sums[i - kColumns] = sums[i];
  }
  check_loops();
}
