// Functions of floats, to a few units in the last place. Vulkan promises as little as 11 bits of its own, and
// nothing outside their domains. The polynomials are Taylor series.

const float kHalfPi = 1.57079632679;
const float kLogOfTwo = 0.69314718056;

float power_of_two(int exponent) { return intBitsToFloat((exponent + 127) << 23); }

// exp(x) - 1, for |x| up to 0.35.
float small_expm1(float x) {
  return x + x * x * (1.0 / 2 + x * (1.0 / 6 + x * (1.0 / 24 + x * (1.0 / 120 + x * (1.0 / 720 + x / 5040)))));
}

float exponential(float x) {
  const float bounded = clamp(x, -104.0, 89.0);
  const int n = int(roundEven(bounded * (1 / kLogOfTwo)));
  // The first part of log 2 has so few bits that its product is exact.
  precise float rest = (bounded - float(n) * (355.0 / 512)) - float(n) * -2.12194440055e-4;
  precise float y = (1 + small_expm1(rest)) * power_of_two(n >> 1) * power_of_two(n - (n >> 1));
  return is_nan(x) ? x : y;
}

float expm1(float x) { return abs(x) < 0.35 ? small_expm1(x) : exponential(x) - 1; }

// log((1 + s) / (1 - s)), for |s| up to 0.18.
float log_of_ratio(float s) {
  const float t = s * s;
  return 2 * s * (1 + t * (1.0 / 3 + t * (1.0 / 5 + t * (1.0 / 7 + t / 9))));
}

float logarithm(float x) {
  const bool is_denormal = magnitude_bits(x) < 0x00800000u;
  const int bits = floatBitsToInt(is_denormal ? float(magnitude_bits(x)) : x);
  const int exponent = (bits - floatBitsToInt(0.70710678)) >> 23;
  const float m = intBitsToFloat(bits - (exponent << 23));
  const float y = float(exponent - (is_denormal ? 149 : 0)) * kLogOfTwo + log_of_ratio((m - 1) / (m + 1));
  if (magnitude_bits(x) == 0u) return -INFINITY;
  return floatBitsToInt(x) < 0 ? NOT_A_NUMBER : is_finite(x) ? y : x;
}

float log1p(float x) { return abs(x) < 0.29 ? log_of_ratio(x / (2 + x)) : logarithm(1 + x); }

float square_root(float x) { return x < 0 ? NOT_A_NUMBER : is_finite(x) && x != 0 ? sqrt(x) : x; }

float sigmoid(float x) {
  const float small = exponential(-abs(x));
  return (x < 0 ? small : 1.0) / (1 + small);
}

float hyperbolic_tangent(float x) {
  const float e = expm1(-2 * abs(x));
  return with_sign_of(e / (2 + e), x);
}

// The sine and the cosine. The bits of 2 / pi that matter to x's exponent give the quadrant exactly.
vec2 sine_and_cosine(float x) {
  const uint kTwoOverPi[8] =
      uint[](0u, 0xA2F9836Eu, 0x4E441529u, 0xFC2757D1u, 0xF534DDC0u, 0xDB629599u, 0x3C439041u, 0xFE5163ABu);
  float angle = abs(x);
  uint quadrant = 0u;
  if (angle > 0.78) {
    const uint first_bit = (magnitude_bits(x) >> 23) - 120u;
    const uint word = first_bit >> 5;
    const uint shift = first_bit & 31u;
    const uvec3 upper = uvec3(kTwoOverPi[word], kTwoOverPi[word + 1u], kTwoOverPi[word + 2u]);
    const uvec3 window = (upper << shift) | (uvec3(upper.yz, kTwoOverPi[word + 3u]) >> 1 >> (31u - shift));
    uvec3 high, low;
    umulExtended(window, uvec3((magnitude_bits(x) & 0x7FFFFFu) | 0x800000u), high, low);
    uint carry;
    const uint second = uaddCarry(low.y, high.z, carry);
    const uint first = low.x + high.y + carry;
    quadrant = (first + 0x20000000u) >> 30;
    const int fraction = int((first << 2) | (second >> 30));
    angle = (float(fraction) + float(second << 2) * power_of_two(-32)) * (power_of_two(-32) * kHalfPi);
  }
  const float t = angle * angle;
  vec2 y = vec2(angle - angle * t * (1.0 / 6 - t * (1.0 / 120 - t * (1.0 / 5040 - t / 362880))),
                1 - t * (1.0 / 2 - t * (1.0 / 24 - t * (1.0 / 720 - t * (1.0 / 40320 - t / 3628800)))));
  if ((quadrant & 1u) != 0u) y = vec2(y.y, -y.x);
  if ((quadrant & 2u) != 0u) y = -y;
  if (floatBitsToInt(x) < 0) y.x = -y.x;
  return is_finite(x) ? y : vec2(NOT_A_NUMBER);
}

// The angle of the point (run, rise), where neither is negative.
float angle_of(float rise, float run) {
  const float slope = min(rise, run) / max(rise, run);
  const bool is_turned = slope > 0.41421356;
  const float s = is_turned ? (slope - 1) / (slope + 1) : slope;
  const float t = s * s;
  const float tail = 1.0 / 9 - t * (1.0 / 11 - t * (1.0 / 13 - t * (1.0 / 15 - t / 17)));
  const float low = (is_turned ? kHalfPi / 2 : 0.0) + s * (1 - t * (1.0 / 3 - t * (1.0 / 5 - t * (1.0 / 7 - t * tail))));
  return is_nan(rise) || is_nan(run) ? NOT_A_NUMBER : rise > run ? kHalfPi - low : low;
}

float error_function(float x) {
  const float t = x * x;
  if (t < 0.25)
    return 1.12837916710 * x * (1 - t * (1.0 / 3 - t * (1.0 / 10 - t * (1.0 / 42 - t * (1.0 / 216 - t / 1320)))));
  // Abramowitz and Stegun's formula 7.1.26.
  const float u = 1 / (1 + 0.3275911 * abs(x));
  const float tail = u * (0.254829592 + u * (-0.284496736 + u * (1.421413741 + u * (-1.453152027 + u * 1.061405429))));
  return with_sign_of(1 - tail * exponential(-t), x);
}

float power(float x, float y) {
  const bool is_whole = y == floor(y);
  const bool is_odd = is_whole && abs(y) < 16777216.0 && (int(y) & 1) != 0;
  float size = 1;
  if (is_whole && abs(y) <= 64) {
    // Small whole powers of whole numbers must come out whole.
    float square = abs(x);
    for (int rest = int(abs(y)); rest != 0; rest >>= 1, square *= square) size *= (rest & 1) != 0 ? square : 1.0;
    if (y < 0) size = 1 / size;
  } else if (magnitude_bits(x) != floatBitsToUint(1.0)) {
    size = y == 0.5 ? square_root(abs(x)) : exponential(y * logarithm(abs(x)));
  }
  if (x < 0 && is_finite(x) && !is_whole) return NOT_A_NUMBER;
  return is_odd ? with_sign_of(size, x) : size;
}

// Exact, by long division of the significands. It has the sign of a.
float remainder_of(float a, float b) {
  if (!is_finite(a) || is_nan(b) || b == 0) return NOT_A_NUMBER;
  if (abs(a) < abs(b)) return a;
  const uvec2 bits = uvec2(magnitude_bits(a), magnitude_bits(b));
  const uvec2 exponents = max(bits >> 23, 1u);
  const uvec2 significands = bits - ((exponents - 1u) << 23);
  uint rest = significands.x % significands.y;
  for (int left = int(exponents.x - exponents.y); left > 0; left -= 8) rest = (rest << min(left, 8)) % significands.y;
  precise float size = float(rest) * power_of_two(-23) * power_of_two(int(exponents.y) - 127);
  return with_sign_of(size, a);
}
