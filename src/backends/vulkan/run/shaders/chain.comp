#version 450
#extension GL_GOOGLE_include_directive : require
// A chain of elementwise operators on floats. Each entry of the list is an instruction.
#define ARGUMENTS int inputs; int instructions;
#include "common.glsl"
#include "functions.glsl"

void main() {
  if (thread_index() >= count) return;
  const Tracks at = locate(thread_index());
  float values[32];
  values[0] = REAL(in0, at.low.y);
  if (inputs > 1) values[1] = REAL(in1, at.low.z);
  if (inputs > 2) values[2] = REAL(in2, at.low.w);
  if (inputs > 3) values[3] = REAL(in3, at.middle.x);
  if (inputs > 4) values[4] = REAL(in4, at.middle.y);
  if (inputs > 5) values[5] = REAL(in5, at.middle.z);
  if (inputs > 6) values[6] = REAL(in6, at.middle.w);
  if (inputs > 7) values[7] = REAL(in7, at.high.x);
  float y = 0;
  for (int i = 0; i < instructions; ++i) {
    const ivec4 instruction = list[i];
    const int kind = instruction.x & 255;
    const float a = values[instruction.y & 255];
    if (instruction.x > 255) {
      y = binary(kind, a, values[instruction.y >> 8]);
    } else {
      y = unary(kind, a, intBitsToFloat(instruction.z), intBitsToFloat(instruction.w));
    }
    values[inputs + i] = y;
  }
  put(at.low.x, y);
}
