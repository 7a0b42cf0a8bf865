#version 450
#extension GL_GOOGLE_include_directive : require
// The list has the extent and the stride of each indexed axis.
#define ARGUMENTS bool is_wide; bool has_wide_indices; int indices;
#include "common.glsl"

int place;
bool is_inside = true;

void follow(int axis, uvec2 index) {
  if (!has_wide_indices) index.y = uint(int(index.x) >> 31);
  const int extent = list[axis].x;
  const int low = int(index.x);
  if (int(index.y) == low >> 31 && low >= -extent && low < extent) {
    place += (low < 0 ? low + extent : low) * list[axis].y;
  } else {
    is_inside = false;
    report(kIndexOutOfRange, index, extent);
  }
}

void main() {
  if (thread_index() >= count) return;
  const Tracks at = locate(thread_index());
  place = at.low.y;
  follow(0, ELEMENT(in1, at.low.z, has_wide_indices));
  for (int axis = 1; axis < indices; ++axis) {
    follow(axis, axis == 1   ? ELEMENT(in2, at.low.w, has_wide_indices)
                 : axis == 2 ? ELEMENT(in3, at.middle.x, has_wide_indices)
                 : axis == 3 ? ELEMENT(in4, at.middle.y, has_wide_indices)
                             : ELEMENT(in5, at.middle.z, has_wide_indices));
  }
  put(at.low.x, is_inside ? ELEMENT(in0, place, is_wide) : uvec2(0u), is_wide);
}
