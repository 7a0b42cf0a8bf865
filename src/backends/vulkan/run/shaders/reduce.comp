#version 450
#extension GL_GOOGLE_include_directive : require
// The reduced axes follow the others. Track 8 says at which of their elements a row's share begins.
#define ARGUMENTS int lanes; int kind; int reduced_rank; int total; int share; float divisor;
#include "common.glsl"
#include "lanes.glsl"

void main() {
  const Tracks row = locate(own_row());
  float y = kind == kReduceProd ? 1.0 : kind == kReduceMax ? -INFINITY : kind == kReduceMin ? INFINITY : 0.0;
  for (int i = row.high.x + own_lane(); i < min(row.high.x + share, total); i += lanes)
    y = combine(kind, y, REAL(in0, walk(row, i, rank, rank + reduced_rank).low.y));
  y = combine_lanes(kind, y);
  if (wanted_row() < count && own_lane() == 0) put(row.low.x, divisor == 0 ? NOT_A_NUMBER : y / divisor);
  check_loops();
}
