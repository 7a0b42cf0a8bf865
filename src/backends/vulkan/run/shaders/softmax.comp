#version 450
#extension GL_GOOGLE_include_directive : require
#define ARGUMENTS int lanes; int total; bool is_log;
#include "common.glsl"
#include "lanes.glsl"
#include "maths.glsl"

void main() {
  const Tracks row = locate(own_row());
  float most = -INFINITY;
  for (int i = own_lane(); i < total; i += lanes) most = larger(most, REAL(in0, row.low.y + i));
  most = combine_lanes(kReduceMax, most);
  float sum = 0;
  for (int i = own_lane(); i < total; i += lanes) sum += exponential(REAL(in0, row.low.y + i) - most);
  sum = combine_lanes(kReduceSum, sum);
  const float log_of_sum = logarithm(sum);
  for (int i = own_lane(); i < total && wanted_row() < count; i += lanes) {
    precise float x = REAL(in0, row.low.y + i) - most;
    put(row.low.x + i, is_log ? x - log_of_sum : exponential(x) / sum);
  }
  check_loops();
}
