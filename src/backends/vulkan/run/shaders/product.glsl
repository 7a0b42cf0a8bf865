// What the two shaders for products share. A product is a batch of matrices A (input 0) times matrices B (input
// 1), with an epilogue (inputs 2 to 5). In a convolution, a row of A is a window: its taps, then their channels.
// The first `rank` axes are the batch's, and the next `row_rank` the rows'.
#define ARGUMENTS \
  int rows; int columns; int depth; int row_rank; int channels; int a_stride; \
  int b_stride; int b_column_stride; int b_panel_stride; \
  bool has_bias; bool has_slope; bool has_before; bool has_after; int activation; float alpha; float beta;
#include "common.glsl"
#include "functions.glsl"
#include "windows.glsl"

const int kNoWindows = 0, kForward = 1, kTransposed = 2;
layout(constant_id = 1) const int kWindows = kNoWindows;
layout(constant_id = 2) const bool kHasHalfWeights = false;

Tracks locate_row(Tracks batch, int row) { return walk(batch, row, rank, rank + row_rank); }

// A row's corner, then its place in A. Rows past the last repeat it.
ivec4 source_of(Tracks batch, int row) {
  const Tracks at = locate_row(batch, min(row, rows - 1));
  return ivec4(at.high.xyz, at.low.y);
}

float a_at(ivec4 source, ivec3 reach, int channel) {
  if (kWindows == kNoWindows) return REAL(in0, source.w + channel * a_stride);
  ivec3 point = source.xyz + reach;
  bool is_hit = true;
  if (kWindows == kTransposed) {
    const ivec3 spread = source.xyz - reach;
    point = max(spread, 0) / WINDOW_STRIDES;
    is_hit = point * WINDOW_STRIDES == spread;
  }
  is_hit = is_hit && all(lessThan(uvec3(point), uvec3(IMAGE_EXTENTS)));
  return is_hit ? REAL(in0, source.w + offset_in_image(point) + channel) : 0.0;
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
