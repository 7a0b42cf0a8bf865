#version 450
#extension GL_GOOGLE_include_directive : require
// One elementwise operator in a type other than float32, a comparison, or a cast. A type is a class and a width.
#define ARGUMENTS int kind; int from_class; int from_bits; int to_class; int to_bits;
#include "common.glsl"
#include "integers.glsl"
#include "kinds.glsl"

const int kUnary = 0, kBinary = 1, kCompare = 2, kCast = 3;
layout(constant_id = 0) const int kFamily = 0;

const int kUnsigned = 0, kSigned = 1, kBool = 2, kFloat = 3, kBrainFloat = 4;

uint half_to_float(uint bits) {
  const uint size = bits & 0x7FFFu;
  const uint wide = size >= 0x7C00u  ? 0x7F800000u | size << 13
                    : size >= 0x400u ? (size << 13) + (112u << 23)
                                     : floatBitsToUint(float(size) * (1.0 / 16777216));
  return wide | (bits & 0x8000u) << 16;
}

// Drops bits, and rounds to nearest even. The rounding of Vulkan's own conversions is not specified.
uint round_off(uint bits, uint places) { return (bits + (1u << places - 1u) - 1u + (bits >> places & 1u)) >> places; }

uint float_to_half(uint bits) {
  const uint size = bits & 0x7FFFFFFFu;
  uint narrow = min(round_off(size - (112u << 23), 13u), 0x7C00u);
  if (size < 113u << 23) narrow = round_off(size & 0x7FFFFFu | 0x800000u, min(126u - (size >> 23), 26u));
  return (size > 0x7F800000u ? 0x7E00u : narrow) | bits >> 16 & 0x8000u;
}

uint integer_to_float(uvec2 value) {
  const bool is_below_zero = from_class == kSigned && is_negative(value);
  const uvec2 size = is_below_zero ? negate(value) : value;
  if (size == kZero) return 0u;
  const int top = highest_bit(size);
  const uvec2 normal = shift_left(size, 63 - top);
  const uint significand = round_off(normal.y >> 1 | uint(((normal.y & 1u) | normal.x) != 0u), 7u);
  return (uint(top + 126) << 23) + significand | uint(is_below_zero) << 31;
}

uvec2 float_to_integer(uint bits) {
  const int exponent = int(bits >> 23 & 255u) - 127;
  const bool is_below_zero = int(bits) < 0;
  if (is_nan(uintBitsToFloat(bits)) || exponent < 0) return kZero;
  if (exponent >= 64 || (exponent == 63 && is_below_zero && bits != 0xDF000000u)) {
    const uvec2 most = shift_right(~kZero, 64 - to_bits + (to_class == kSigned ? 1 : 0));
    return !is_below_zero ? most : to_class == kSigned ? ~most : kZero;
  }
  const uvec2 size = shift_right(uvec2(0u, bits << 8 | 0x80000000u), 63 - exponent);
  return is_below_zero ? negate(size) : size;
}

// An integer as 64 bits, or a float as the bits of a float32.
uvec2 widen(uvec2 stored) {
  if (from_class == kBool) return uvec2(stored.x != 0u, 0u);
  if (from_class == kBrainFloat) return stored << 16;
  if (from_class == kFloat && from_bits == 16) return uvec2(half_to_float(stored.x), 0u);
  if (from_class != kSigned || from_bits == 64) return stored;
  const int extended = int(stored.x << 32 - from_bits) >> 32 - from_bits;
  return uvec2(extended, extended >> 31);
}

uvec2 convert(uvec2 a) {
  const bool is_float = from_class >= kFloat;
  if (to_class == kBool) return is_float ? uvec2(a.x << 1, 0u) : a;
  if (to_class < kFloat) return is_float ? float_to_integer(a.x) : a;
  const uint bits = is_float ? a.x : integer_to_float(a);
  if (to_class == kBrainFloat) return uvec2(is_nan(uintBitsToFloat(bits)) ? bits >> 16 | 0x40u : round_off(bits, 16u), 0u);
  return uvec2(to_bits == 16 ? float_to_half(bits) : bits, 0u);
}

// An integer that is ordered as the float is.
uvec2 order_of(uint bits) {
  const uvec2 size = uvec2(bits & 0x7FFFFFFFu, 0u);
  return int(bits) < 0 ? negate(size) : size;
}

bool compare(uvec2 a, uvec2 b) {
  if (from_class >= kFloat) {
    if (is_nan(uintBitsToFloat(a.x)) || is_nan(uintBitsToFloat(b.x))) return false;
    a = order_of(a.x);
    b = order_of(b.x);
  }
  return a == b ? kind != kLess : kind != kEqual && is_less(a, b, from_class != kUnsigned);
}

bool is_below_zero(uvec2 a) { return from_class == kSigned && is_negative(a); }
uvec2 magnitude(uvec2 a) { return is_below_zero(a) ? negate(a) : a; }

uvec2 unary(uvec2 a) {
  if (kind == kNot) return from_class == kBool ? a ^ kOne : ~a;
  if (kind == kAbs) return magnitude(a);
  if (kind == kNeg) return negate(a);
  if (kind == kSign) return is_below_zero(a) ? ~kZero : uvec2(a != kZero, 0u);
  return kind == kRelu && is_below_zero(a) ? kZero : a;
}

uvec2 division(uvec2 a, uvec2 b) {
  if (b == kZero) {
    report(kDivisionByZero, kZero, 0);
    return kZero;
  }
  uvec2 rest = magnitude(a);
  const uvec2 quotient = divide(rest, magnitude(b));
  const bool signs_differ = is_below_zero(a) != is_below_zero(b);
  if (kind == kDiv) return signs_differ ? negate(quotient) : quotient;
  if (is_below_zero(a)) rest = negate(rest);
  return kind == kMod && signs_differ && rest != kZero ? add(rest, b) : rest;
}

uvec2 shifted(uvec2 a, uvec2 b) {
  const uvec2 fill = kind == kShiftRight && is_below_zero(a) ? ~kZero : kZero;
  if (b.y != 0u || b.x >= uint(from_bits)) return fill;
  return kind == kShiftLeft ? shift_left(a, int(b.x)) : shift_right(a ^ fill, int(b.x)) ^ fill;
}

uvec2 binary(uvec2 a, uvec2 b) {
  if (kind == kAdd) return add(a, b);
  if (kind == kSub) return add(a, negate(b));
  if (kind == kMul || kind == kPRelu) return kind == kMul || is_below_zero(a) ? multiply(a, b) : a;
  if (kind == kDiv || kind == kMod || kind == kRem) return division(a, b);
  if (kind == kMin || kind == kMax) return is_less(a, b, from_class == kSigned) == (kind == kMin) ? a : b;
  if (kind == kShiftLeft || kind == kShiftRight) return shifted(a, b);
  return kind == kAnd ? a & b : kind == kOr ? a | b : a ^ b;
}

void main() {
  if (thread_index() >= count) return;
  const Tracks at = locate(thread_index());
  const uvec2 a = widen(ELEMENT(in0, at.low.y, from_bits == 64));
  uvec2 y;
  if (kFamily == kUnary) {
    y = unary(a);
  } else if (kFamily == kCast) {
    y = convert(a);
  } else {
    const uvec2 b = widen(ELEMENT(in1, at.low.z, from_bits == 64));
    y = kFamily == kBinary ? binary(a, b) : uvec2(compare(a, b), 0u);
  }
  if (to_class == kBool) y = uvec2(y != kZero, 0u);
  if (to_bits < 32) y.x &= (1u << to_bits) - 1u;
  put(at.low.x, y, to_bits == 64);
}
