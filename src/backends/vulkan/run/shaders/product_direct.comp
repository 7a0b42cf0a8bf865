#version 450
#extension GL_GOOGLE_include_directive : require
// A thread for each output: for depthwise convolutions, and for products that would leave a tile nearly empty.
#include "product.glsl"

void main() {
  if (thread_index() >= count) return;
  const int column = thread_index() % columns;
  const int line = thread_index() / columns;
  const Tracks row = locate_row(locate(line / rows), line % rows);
  const int a_place = row.low.y + column * a_column_stride;
  const int b_place = row.low.z + offset_of_column(column);
  float sum = 0;
  for (int tap = 0; tap * channels < depth; ++tap) {
    int offset;
    if (!find_tap(row.high.xyz, kHasWindows ? reach_of(tap) : ivec3(0), offset)) continue;
    for (int channel = 0; channel < channels; ++channel)
      sum += REAL(in0, a_place + offset + channel * a_stride) * weight_at(b_place + (tap * channels + channel) * b_stride);
  }
  finish(row, column, sum);
  check_loops();
}
