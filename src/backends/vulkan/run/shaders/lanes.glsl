// A row is shared between `lanes` neighbouring threads, a power of two. Threads past the last row repeat it,
// since all must reach the barriers.
#include "kinds.glsl"

shared float partial[kThreads];

int own_lane() { return thread_in_group() & (lanes - 1); }
int wanted_row() { return group_index() * (kThreads / lanes) + thread_in_group() / lanes; }
int own_row() { return min(wanted_row(), count - 1); }

float combine(int kind, float a, float b) {
  return kind == kReduceProd ? a * b : kind == kReduceMax ? larger(a, b) : kind == kReduceMin ? smaller(a, b) : a + b;
}

// Every lane gets the result.
float combine_lanes(int kind, float value) {
  for (int span = 1; span < lanes; span *= 2) {
    partial[thread_in_group()] = value;
    barrier();
    value = combine(kind, value, partial[thread_in_group() ^ span]);
    barrier();
  }
  return value;
}
