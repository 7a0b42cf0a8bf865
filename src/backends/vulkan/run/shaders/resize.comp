#version 450
#extension GL_GOOGLE_include_directive : require
// Input 1 is a table of taps, each an offset and a weight. Tracks 3 and up say where an output's taps begin for
// each axis that changes, and the list says how many it has.
#define ARGUMENTS int changed_axes; int taps; float extrapolation;
#include "common.glsl"

const uint kOutside = 0x80000000u;

void main() {
  if (thread_index() >= count) return;
  const Tracks at = locate(thread_index());
  const int firsts[8] = int[](at.low.w, at.middle.x, at.middle.y, at.middle.z, at.middle.w, at.high.x, at.high.y, at.high.z);
  float sum = 0;
  bool is_outside = false;
  for (int tap = 0; tap < taps; ++tap) {
    int place = at.low.y;
    float weight = 1;
    for (int axis = 0, rest = tap; axis < changed_axes; rest /= list[axis].x, ++axis) {
      const int entry = at.low.z + 2 * (firsts[axis] + rest % list[axis].x);
      const uint offset = in1[entry];
      is_outside = is_outside || offset == kOutside;
      place += offset == kOutside ? 0 : int(offset);
      weight *= REAL(in1, entry + 1);
    }
    const float part = weight * REAL(in0, place);
    sum = tap == 0 ? part : sum + part;
  }
  put(at.low.x, is_outside ? extrapolation : sum);
  check_loops();
}
