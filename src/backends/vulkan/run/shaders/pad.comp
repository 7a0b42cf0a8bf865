#version 450
#extension GL_GOOGLE_include_directive : require
// The list has, for each axis: the output's extent, the input's extent and stride, and the padding before.
#define ARGUMENTS bool is_wide; int kind; bool has_value; int padded_rank;
#include "common.glsl"
#include "kinds.glsl"

// GLSL's % is undefined for negative numbers.
int wrapped(int place, int period) { return place >= 0 ? place % period : period - 1 - (-1 - place) % period; }

void main() {
  if (thread_index() >= count) return;
  int index = thread_index();
  int source = starts[0].y;
  bool is_inside = true;
  for (int axis = padded_rank - 1; axis >= 0; --axis) {
    const int extent = list[axis].y;
    int place = index % list[axis].x - list[axis].w;
    index /= list[axis].x;
    if (kind == kPadConstant) {
      is_inside = is_inside && place >= 0 && place < extent;
    } else if (kind == kPadEdge || extent == 1) {
      place = clamp(place, 0, extent - 1);
    } else {
      const int period = kind == kPadWrap ? extent : 2 * extent - 2;
      place = wrapped(place, period);
      if (place >= extent) place = period - place;
    }
    source += place * list[axis].z;
  }
  const uvec2 y = is_inside ? ELEMENT(in0, source, is_wide) : has_value ? ELEMENT(in1, starts[0].z, is_wide) : uvec2(0u);
  put(locate(thread_index()).low.x, y, is_wide);
}
