#version 450
#extension GL_GOOGLE_include_directive : require
#define ARGUMENTS int lanes; int total; int stride; bool smallest; bool last_of_ties;
#include "common.glsl"
#include "lanes.glsl"

shared ivec2 candidates[kThreads];

// A candidate is a merit and a place, and the larger is the better in each.
ivec2 better(ivec2 a, ivec2 b) { return a.x > b.x || (a.x == b.x && a.y > b.y) ? a : b; }

void main() {
  const Tracks row = locate(own_row());
  ivec2 best = ivec2(-0x7FFFFFFF, 0);
  for (int i = own_lane(); i < total; i += lanes) {
    const float x = REAL(in0, row.low.y + i * stride);
    const int size = int(magnitude_bits(x));
    const int merit = is_nan(x) ? 0x7FFFFFFF : (floatBitsToInt(x) < 0) == smallest ? size : -size;
    best = better(best, ivec2(merit, last_of_ties ? i : -i));
  }
  for (int span = 1; span < lanes; span *= 2) {
    candidates[thread_in_group()] = best;
    barrier();
    best = better(best, candidates[thread_in_group() ^ span]);
    barrier();
  }
  if (wanted_row() < count && own_lane() == 0) put(row.low.x, uvec2(abs(best.y), 0), true);
  check_loops();
}
