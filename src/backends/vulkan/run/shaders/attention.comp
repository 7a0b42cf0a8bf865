#version 450
#extension GL_GOOGLE_include_directive : require
// A group takes 8 queries and 64 columns of the values, and goes through the keys 64 at a time with a running
// softmax, so no more scores than those are ever stored. Inputs: q, k, v and the mask.
#define ARGUMENTS \
  int queries; int keys; int depth; int columns; int y_stride; int q_stride; int k_stride; int k_depth_stride; \
  int v_stride; bool has_mask; int mask_query_stride; int mask_key_stride; float scale;
#include "common.glsl"
#include "maths.glsl"

shared vec4 weights[kThreads];
shared float maxima[kThreads];

#define FOUR(from, places) vec4(REAL(from, places.x), REAL(from, places.y), REAL(from, places.z), REAL(from, places.w))

void main() {
  if (group_index() >= count) return;
  const int column_tiles = (columns + 63) / 64;
  const int query_tiles = (queries + 7) / 8;
  const int lane = thread_in_group() & 15;
  const int first_lane = thread_in_group() - lane;
  const int wanted_query = group_index() / column_tiles % query_tiles * 8 + (thread_in_group() >> 4);
  const int query = min(wanted_query, queries - 1);
  const ivec4 wanted_columns = group_index() % column_tiles * 64 + 4 * lane + ivec4(0, 1, 2, 3);
  const Tracks head = locate(group_index() / column_tiles / query_tiles);
  const ivec4 v_places = head.low.w + min(wanted_columns, columns - 1);

  float most = -INFINITY;
  float total = 0;
  vec4 sums = vec4(0);
  for (int begin = 0; begin < keys; begin += 64) {
    // Keys past the last repeat it, which leaves the maximum as it is, and they are not summed.
    const ivec4 own_keys = min(begin + 4 * lane + ivec4(0, 1, 2, 3), keys - 1);
    vec4 scores = vec4(0);
    for (int i = 0; i < depth; ++i) {
      const ivec4 places = head.low.z + own_keys * k_stride + i * k_depth_stride;
      scores += REAL(in0, head.low.y + query * q_stride + i) * FOUR(in1, places);
    }
    scores *= scale;
    const ivec4 mask_places = head.middle.x + query * mask_query_stride + own_keys * mask_key_stride;
    if (has_mask) scores += FOUR(in3, mask_places);
    maxima[thread_in_group()] = larger(larger(scores.x, scores.y), larger(scores.z, scores.w));
    barrier();

    const float earlier = most;
    for (int i = 0; i < min(16, keys - begin); ++i) most = larger(most, maxima[first_lane + i]);
    const float level = floatBitsToUint(most) == 0xFF800000u ? 0.0 : most;
    scores -= level;
    weights[thread_in_group()] = vec4(exponential(scores.x), exponential(scores.y), exponential(scores.z), exponential(scores.w));
    barrier();

    const float decay = exponential(earlier - level);
    total *= decay;
    sums *= decay;
    for (int i = 0; i < min(64, keys - begin); ++i) {
      const float weight = weights[first_lane + (i >> 2)][i & 3];
      const ivec4 places = v_places + (begin + i) * v_stride;
      total += weight;
      sums += weight * FOUR(in2, places);
    }
  }
  if (keys > 0) sums = total == 0 ? vec4(NOT_A_NUMBER) : sums / total;
  for (int column = wanted_columns.x; column < min(wanted_columns.x + 4, columns) && wanted_query < queries; ++column) {
    put(head.low.x + query * y_stride + column, sums.x);
    sums = sums.yzwx;
  }
  check_loops();
}
