// What the two shaders for products share. A product is a batch of matrices A (input 0) times matrices B (input
// 1), with an epilogue (inputs 2 to 5). In a convolution, a row of A is a window: its taps, then their channels.
// The first `rank` axes are the batch's, and the next `row_rank` the rows'.
#define ARGUMENTS \
  int rows; int columns; int depth; int row_rank; int channels; int a_stride; \
  int b_stride; int b_column_stride; int b_panel_stride; int a_column_stride; bool is_transposed; \
  bool has_bias; bool has_slope; bool has_before; bool has_after; int activation; float alpha; float beta;
#include "common.glsl"
#include "functions.glsl"
#include "windows.glsl"

layout(constant_id = 1) const bool kHasWindows = false;
layout(constant_id = 2) const bool kHasHalfWeights = false;

Tracks locate_row(Tracks batch, int row) { return walk(batch, row, rank, rank + row_rank); }

// How far a tap lies from its window's first.
ivec3 reach_of(int tap) {
  const int line = tap / WINDOW_SIZES.z;
  const int plane = line / WINDOW_SIZES.y;
  return ivec3(plane, line - plane * WINDOW_SIZES.y, tap - line * WINDOW_SIZES.z) * DILATIONS;
}

// Whether the tap is inside the image, and if so its offset there.
bool find_tap(ivec3 corner, ivec3 reach, out int offset) {
  offset = 0;
  if (!kHasWindows) return true;
  ivec3 point = corner + reach;
  bool is_hit = true;
  if (is_transposed) {
    const ivec3 spread = corner - reach;
    point = max(spread, 0) / WINDOW_STRIDES;
    is_hit = point * WINDOW_STRIDES == spread;
  }
  offset = offset_in_image(point);
  return is_hit && all(lessThan(uvec3(point), uvec3(IMAGE_EXTENTS)));
}

int offset_of_column(int column) { return (column >> 4) * b_panel_stride + (column & 15) * b_column_stride; }

float weight_at(int place) {
  if (!kHasHalfWeights) return REAL(in1, place);
  return unpackHalf2x16(in1[place >> 1] >> ((place & 1) << 4)).x;
}

void finish(Tracks row, int column, float y) {
  if (has_bias) y += REAL(in2, row.low.w + column);
  if (has_before) y += REAL(in4, row.middle.y + column);
  if (has_slope) {
    y = y < 0 ? y * REAL(in3, row.middle.x + column) : y;
  } else {
    y = unary(activation, y, alpha, beta);
  }
  if (has_after) y += REAL(in5, row.middle.z + column);
  put(row.low.x + column, y);
}
