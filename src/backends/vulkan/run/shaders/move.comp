#version 450
#extension GL_GOOGLE_include_directive : require
// The ways of moving elements in which each output has a place that follows from its own.
#define ARGUMENTS bool is_wide; int columns;
#include "common.glsl"

// kCommit copies only if nothing has gone wrong in this call.
const int kCopy = 0, kCommit = 1, kSelect = 2, kIota = 3, kPackPanels = 4;
layout(constant_id = 0) const int kMove = 0;

void main() {
  if (thread_index() >= count) return;
  if (kMove == kCommit && fault_kind != 0) return;
  const Tracks at = locate(thread_index());
  uvec2 y = uvec2(0u);
  if (kMove == kSelect) {
    y = in0[at.low.y] != 0u ? ELEMENT(in1, at.low.z, is_wide) : ELEMENT(in2, at.low.w, is_wide);
  } else if (kMove == kIota) {
    y.x = uint(thread_index());
  } else if (kMove != kPackPanels || at.high.x < columns) {
    y = ELEMENT(in0, at.low.y, is_wide);
  }
  put(at.low.x, y, is_wide);
}
