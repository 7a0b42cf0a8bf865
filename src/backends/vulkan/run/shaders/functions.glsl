// The unary and binary operators on floats. A pipeline has all the cheap ones, and the costly ones that it is
// specialised for, so that pipelines are few and small.
#include "kinds.glsl"
#include "maths.glsl"

// Bit k - kExp stands for the unary kind k, and bit k + 25 - kMod for the binary kind k.
layout(constant_id = 0) const int kCostlyKinds = 0;

#define COSTLY(wanted) ((kCostlyKinds >> (wanted - kExp) & 1) != 0 && kind == wanted)
#define COSTLY_BINARY(wanted) ((kCostlyKinds >> (wanted + 25 - kMod) & 1) != 0 && kind == wanted)
#define EITHER(a, b) ((kCostlyKinds & (1 << (a - kExp) | 1 << (b - kExp))) != 0 && (kind == a || kind == b))

float clamped(float x, float low, float high) { return is_nan(x) ? x : min(max(x, low), high); }

float cheap_unary(int kind, float x, float alpha, float beta) {
  const float gate = clamped(alpha * x + beta, 0, 1);
  float y = x;
  y = kind == kAbs ? abs(x) : y;
  y = kind == kNeg ? -x : y;
  y = kind == kSign ? sign(x) : y;
  y = kind == kRelu ? max(x, 0) : y;
  y = kind == kFloor ? floor(x) : y;
  y = kind == kCeil ? ceil(x) : y;
  y = kind == kRound ? roundEven(x) : y;
  y = kind == kSqrt ? square_root(x) : y;
  y = kind == kReciprocal ? 1 / x : y;
  y = kind == kClamp ? clamped(x, alpha, beta) : y;
  y = kind == kLeakyRelu && x < 0 ? alpha * x : y;
  y = kind == kHardSigmoid ? gate : y;
  return kind == kHardSwish ? x * gate : y;
}

float unary(int kind, float x, float alpha, float beta) {
  const float size = abs(x);
  float y = cheap_unary(kind, x, alpha, beta);
  if (COSTLY(kExp)) y = exponential(x);
  if (COSTLY(kLog)) y = logarithm(x);
  if (EITHER(kSin, kCos) || COSTLY(kTan)) {
    const vec2 both = sine_and_cosine(x);
    y = kind == kSin ? both.x : kind == kCos ? both.y : both.x / both.y;
  }
  if (EITHER(kAsin, kAcos)) {
    const float other = square_root((1 - size) * (1 + size));
    const float angle = kind == kAsin ? angle_of(size, other) : angle_of(other, size);
    y = kind == kAsin ? with_sign_of(angle, x) : x < 0 ? 2 * kHalfPi - angle : angle;
  }
  if (COSTLY(kAtan)) y = with_sign_of(angle_of(size, 1), x);
  if (EITHER(kSinh, kCosh)) {
    // By way of half the argument, whose exponential does not overflow before the result does.
    const float e = expm1(size / 2);
    precise float half_rise = e / 2 * (e + 2);
    const float fall = 1 / ((e + 1) * (e + 1));
    y = kind == kSinh ? with_sign_of(half_rise * (1 + fall), x) : half_rise + (1 + fall) / 2;
  }
  if (COSTLY(kTanh)) y = hyperbolic_tangent(x);
  if (COSTLY(kAsinh))
    y = with_sign_of(size > 1e6 ? logarithm(size) + kLogOfTwo : log1p(size + x * x / (1 + sqrt(1 + x * x))), x);
  if (COSTLY(kAcosh))
    y = x < 1 ? NOT_A_NUMBER : x > 1e6 ? logarithm(x) + kLogOfTwo : log1p(x - 1 + square_root((x - 1) * (x + 1)));
  if (COSTLY(kAtanh)) y = size > 1 ? NOT_A_NUMBER : with_sign_of(log1p(2 * size / (1 - size)) / 2, x);
  if (COSTLY(kErf)) y = error_function(x);
  if (EITHER(kSigmoid, kSilu)) y = (kind == kSilu ? x : 1.0) * sigmoid(x);
  if (COSTLY(kSoftplus)) y = max(x, 0) + log1p(exponential(-size));
  if (COSTLY(kElu)) y = x < 0 ? alpha * expm1(x) : x;
  if (COSTLY(kGelu)) y = x / 2 * (1 + error_function(x * 0.70710678));
  if (COSTLY(kGeluTanh)) y = x * sigmoid(1.59576912 * (x + 0.044715 * x * x * x));
  return is_nan(x) ? x : y;
}

float binary(int kind, float a, float b) {
  precise float y = a + b;
  y = kind == kSub ? a - b : y;
  y = kind == kMul ? a * b : y;
  y = kind == kDiv ? a / b : y;
  y = kind == kMin ? smaller(a, b) : y;
  y = kind == kMax ? larger(a, b) : y;
  y = kind == kPRelu ? (a < 0 ? a * b : a) : y;
  if (COSTLY_BINARY(kMod) || COSTLY_BINARY(kRem)) {
    y = remainder_of(a, b);
    if (kind == kMod && y != 0 && (y < 0) != (b < 0)) y += b;
  }
  if (COSTLY_BINARY(kPow)) y = power(a, b);
  return y;
}
