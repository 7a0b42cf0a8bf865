#version 450
#extension GL_GOOGLE_include_directive : require
#define ARGUMENTS int lanes; int total; bool is_rms; float epsilon; bool has_scale; bool has_bias;
#include "common.glsl"
#include "lanes.glsl"
#include "maths.glsl"

void main() {
  const Tracks row = locate(own_row());
  // Measuring from the first element keeps the digits of a row that lies far from zero.
  const float origin = is_rms ? 0.0 : REAL(in0, row.low.y);
  float mean = 0;
  for (int i = own_lane(); i < total && !is_rms; i += lanes) mean += REAL(in0, row.low.y + i) - origin;
  mean = combine_lanes(kReduceSum, mean) / float(total);
  float squares = 0;
  for (int i = own_lane(); i < total; i += lanes) {
    precise float centred = REAL(in0, row.low.y + i) - origin - mean;
    squares += centred * centred;
  }
  const float factor = 1 / square_root(combine_lanes(kReduceSum, squares) / float(total) + epsilon);
  for (int i = own_lane(); i < total && wanted_row() < count; i += lanes) {
    precise float y = (REAL(in0, row.low.y + i) - origin - mean) * factor;
    if (has_scale) y *= REAL(in1, row.low.z + i);
    if (has_bias) y += REAL(in2, row.low.w + i);
    put(row.low.x + i, y);
  }
  check_loops();
}
