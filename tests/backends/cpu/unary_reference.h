// The formulas of base/kinds.h in double precision.
#pragma once

#include <cmath>
#include <numbers>

#include "base/kinds.h"

namespace ferrule::cpu::test {

inline double unary_reference(UnaryKind kind, double x, double alpha, double beta) {
  using enum UnaryKind;
  if (std::isnan(x)) return x;
  const double ramp = std::fmin(std::fmax(alpha * x + beta, 0), 1);
  const double cubic = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * std::pow(x, 3));
  // clang-format off
  switch (kind) {
    case kAbs: return std::fabs(x);
    case kNeg: return -x;
    case kSign: return (x > 0) - (x < 0);
    case kRelu: return std::fmax(x, 0);
    case kFloor: return std::floor(x);
    case kCeil: return std::ceil(x);
    case kRound: return std::rint(x);
    case kSqrt: return std::sqrt(x);
    case kReciprocal: return 1 / x;
    case kExp: return std::exp(x);
    case kLog: return std::log(x);
    case kSin: return std::sin(x);
    case kCos: return std::cos(x);
    case kTan: return std::tan(x);
    case kAsin: return std::asin(x);
    case kAcos: return std::acos(x);
    case kAtan: return std::atan(x);
    case kSinh: return std::sinh(x);
    case kCosh: return std::cosh(x);
    case kTanh: return std::tanh(x);
    case kAsinh: return std::asinh(x);
    case kAcosh: return std::acosh(x);
    case kAtanh: return std::atanh(x);
    case kErf: return std::erf(x);
    case kSigmoid: return 1 / (1 + std::exp(-x));
    case kSoftplus: return x > 100 ? x : std::log1p(std::exp(x));
    case kClamp: return std::fmin(std::fmax(x, alpha), beta);
    case kLeakyRelu: return x >= 0 ? x : alpha * x;
    case kElu: return x >= 0 ? x : alpha * std::expm1(x);
    case kHardSigmoid: return ramp;
    case kHardSwish: return x * ramp;
    case kSilu: return x / (1 + std::exp(-x));
    case kGelu: return x / 2 * (1 + std::erf(x / std::sqrt(2)));
    case kGeluTanh: return x / 2 * (1 + std::tanh(cubic));
    default: return x;
  }
  // clang-format on
}

}  // namespace ferrule::cpu::test
