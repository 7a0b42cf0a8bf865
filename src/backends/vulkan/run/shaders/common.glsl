// What every shader is given. shaders.h has the host's side. A shader first defines ARGUMENTS.
//
// An element of up to 32 bits fills one word, with zeros above it. One of 64 bits fills two, the low one first.

// The most that every device allows.
const int kThreads = 128;
layout(local_size_x = 128) in;

layout(std140, binding = 0) uniform Parameters {
  int count;
  int rank;
  int label;
  int two;
  // Eleven tracks, which are linear in the coordinates. Track 0 is the output's element, and 1 + i is input i's.
  ivec4 starts[3];
  // For each axis, outermost first: the tracks' strides, then the extent.
  ivec4 axes[36];
  ivec4 list[24];
  ARGUMENTS
};

layout(std430, binding = 1) buffer Fault {
  int fault_kind;
  int fault_label;
  uvec2 fault_index;
  int fault_extent;
};

layout(std430, binding = 2) writeonly buffer Output { uint result[]; };
layout(std430, binding = 3) readonly buffer Input0 { uint in0[]; };
layout(std430, binding = 4) readonly buffer Input1 { uint in1[]; };
layout(std430, binding = 5) readonly buffer Input2 { uint in2[]; };
layout(std430, binding = 6) readonly buffer Input3 { uint in3[]; };
layout(std430, binding = 7) readonly buffer Input4 { uint in4[]; };
layout(std430, binding = 8) readonly buffer Input5 { uint in5[]; };
layout(std430, binding = 9) readonly buffer Input6 { uint in6[]; };
layout(std430, binding = 10) readonly buffer Input7 { uint in7[]; };

#define REAL(from, place) uintBitsToFloat(from[place])
#define ELEMENT(from, place, is_wide) \
  ((is_wide) ? uvec2(from[2 * (place)], from[2 * (place) + 1]) : uvec2(from[place], 0u))

void put(int place, float value) { result[place] = floatBitsToUint(value); }

void put(int place, uvec2 value, bool is_wide) {
  result[is_wide ? 2 * place : place] = value.x;
  if (is_wide) result[2 * place + 1] = value.y;
}

struct Tracks {
  ivec4 low;
  ivec4 middle;
  ivec4 high;
};

int extent_of(int axis) { return axes[3 * axis + 2].w; }

// Moves on to element `index` of the axes from `first` up to `end`.
Tracks walk(Tracks at, int index, int first, int end) {
  for (int axis = end - 1; axis >= first; --axis) {
    const int outer = index / extent_of(axis);
    const int coordinate = index - outer * extent_of(axis);
    at.low += coordinate * axes[3 * axis];
    at.middle += coordinate * axes[3 * axis + 1];
    at.high += coordinate * axes[3 * axis + 2];
    index = outer;
  }
  return at;
}

Tracks locate(int index) { return walk(Tracks(starts[0], starts[1], starts[2]), index, 0, rank); }

int group_index() { return int(gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x); }
int thread_in_group() { return int(gl_LocalInvocationIndex); }
int thread_index() { return group_index() * kThreads + thread_in_group(); }

const int kIndexOutOfRange = 1;
const int kDivisionByZero = 2;
const int kLoopCutShort = 3;

void report(int kind, uvec2 index, int extent) {
  if (atomicCompSwap(fault_kind, 0, kind) != 0) return;
  fault_label = label;
  fault_index = index;
  fault_extent = extent;
}

// Lavapipe allows a thread 65,535 passes through all its loops together, and after that silently leaves each
// loop after one. So a shader with long loops ends with a loop of two.
void check_loops() {
  int passes = 0;
  while (passes < two) ++passes;
  if (passes != 2) report(kLoopCutShort, uvec2(0u), 0);
}

// A driver may assume that no float is NaN or infinite, so these look at the bits.
#define NOT_A_NUMBER uintBitsToFloat(0x7FC00000u)
#define INFINITY uintBitsToFloat(0x7F800000u)
#define LOWEST uintBitsToFloat(0xFF7FFFFFu)
uint magnitude_bits(float x) { return floatBitsToUint(x) & 0x7FFFFFFFu; }
bool is_nan(float x) { return magnitude_bits(x) > 0x7F800000u; }
bool is_infinite(float x) { return magnitude_bits(x) == 0x7F800000u; }
bool is_finite(float x) { return magnitude_bits(x) < 0x7F800000u; }
float with_sign_of(float x, float other) {
  return uintBitsToFloat(magnitude_bits(x) | (floatBitsToUint(other) & 0x80000000u));
}
float larger(float a, float b) { return is_nan(a) ? a : is_nan(b) ? b : max(a, b); }
float smaller(float a, float b) { return is_nan(a) ? a : is_nan(b) ? b : min(a, b); }
