#version 450
#extension GL_GOOGLE_include_directive : require
#define ARGUMENTS int kind;
#include "common.glsl"
#include "kinds.glsl"
#include "windows.glsl"

#define PADDED_ENDS list[5].xyz

// How many of a window's taps lie before `end`.
ivec3 taps_before(ivec3 end, ivec3 corner) { return min((max(end - corner, 0) + DILATIONS - 1) / DILATIONS, WINDOW_SIZES); }

void main() {
  if (thread_index() >= count) return;
  const Tracks at = locate(thread_index());
  const ivec3 corner = at.high.xyz;
  const ivec3 first = taps_before(ivec3(0), corner);
  const ivec3 end = taps_before(IMAGE_EXTENTS, corner);
  float y = kind == kPoolMax ? -INFINITY : 0.0;
  for (int d = first.x; d < end.x; ++d) {
    for (int h = first.y; h < end.y; ++h) {
      float sum = 0;
      for (int w = first.z; w < end.z; ++w) {
        const float x = REAL(in0, at.low.y + offset_in_image(corner + ivec3(d, h, w) * DILATIONS));
        y = kind == kPoolMax ? larger(y, x) : y;
        sum += x;
      }
      if (kind != kPoolMax) y += sum;
    }
  }
  const vec3 taps = vec3(kind == kPoolAverageWithPad ? taps_before(PADDED_ENDS, corner) : end - first);
  if (kind != kPoolMax) y /= taps.x * taps.y * taps.z;
  if (any(lessThanEqual(end, first))) y = kind == kPoolMax ? LOWEST : 0.0;
  put(at.low.x, y);
  check_loops();
}
