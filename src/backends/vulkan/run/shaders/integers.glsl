// 64-bit integers as pairs of words, the low one first, since many devices have no such type.

const uvec2 kZero = uvec2(0u);
const uvec2 kOne = uvec2(1u, 0u);

bool is_negative(uvec2 a) { return int(a.y) < 0; }

uvec2 add(uvec2 a, uvec2 b) {
  uint carry;
  const uint low = uaddCarry(a.x, b.x, carry);
  return uvec2(low, a.y + b.y + carry);
}

uvec2 negate(uvec2 a) { return add(~a, kOne); }

uvec2 multiply(uvec2 a, uvec2 b) {
  uint high, low;
  umulExtended(a.x, b.x, high, low);
  return uvec2(low, high + a.x * b.y + a.y * b.x);
}

bool is_less(uvec2 a, uvec2 b, bool is_signed) {
  const uint flip = is_signed ? 0x80000000u : 0u;
  return a.y == b.y ? a.x < b.x : (a.y ^ flip) < (b.y ^ flip);
}

// These two shift by 0 to 63 places.
uvec2 shift_left(uvec2 a, int places) {
  const int within = places & 31;
  return places >= 32 ? uvec2(0u, a.x << within) : uvec2(a.x << within, a.y << within | a.x >> 1 >> (31 - within));
}

uvec2 shift_right(uvec2 a, int places) {
  const int within = places & 31;
  return places >= 32 ? uvec2(a.y >> within, 0u) : uvec2(a.x >> within | a.y << 1 << (31 - within), a.y >> within);
}

// -1 for zero.
int highest_bit(uvec2 a) { return a.y != 0u ? 32 + findMSB(a.y) : findMSB(a.x); }

// Unsigned, by a divisor that is not zero. Leaves the remainder in `a`.
uvec2 divide(inout uvec2 a, uvec2 b) {
  uvec2 quotient = kZero;
  for (int place = highest_bit(a) - highest_bit(b); place >= 0; --place) {
    const uvec2 part = shift_left(b, place);
    if (is_less(a, part, false)) continue;
    a = add(a, negate(part));
    quotient |= shift_left(kOne, place);
  }
  return quotient;
}
