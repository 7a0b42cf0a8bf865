#include <algorithm>
#include <cmath>
#include <numbers>

#include "backends/cpu/run/elementwise/chain.h"
#include "backends/cpu/run/elementwise/row_kernel.h"

namespace ferrule::cpu {
namespace {

using enum UnaryKind;

double clamp(double x, double low, double high) { return std::min(std::max(x, low), high); }
double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

double evaluate(UnaryKind kind, double x, double alpha, double beta) {
  constexpr double kRootOf8OverPi = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  // clang-format off
  switch (kind) {
    case kAbs: return std::abs(x);
    case kNeg: return -x;
    case kSign: return std::abs(x) > 0 ? std::copysign(1.0, x) : x;
    case kRelu: return std::max(x, 0.0);
    case kFloor: return std::floor(x);
    case kCeil: return std::ceil(x);
    case kRound: return std::nearbyint(x);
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
    case kSigmoid: return sigmoid(x);
    case kSoftplus: return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    case kClamp: return clamp(x, alpha, beta);
    case kLeakyRelu: return x < 0 ? alpha * x : x;
    case kElu: return x < 0 ? alpha * std::expm1(x) : x;
    case kHardSigmoid: return clamp(alpha * x + beta, 0, 1);
    case kHardSwish: return x * clamp(alpha * x + beta, 0, 1);
    case kSilu: return x * sigmoid(x);
    case kGelu: return x / 2 * std::erfc(-x / std::numbers::sqrt2);
    case kGeluTanh: return x * sigmoid(kRootOf8OverPi * (x + 0.044715 * x * x * x));
    case kIdentity: case kNot: case kCount: break;
  }
  // clang-format on
  return x;
}

bool evaluate_row(void* const* operands, int64_t count, const fb::Activation& function) {
  const auto* x = static_cast<const double*>(operands[0]);
  std::transform(x, x + count, static_cast<double*>(operands[1]), [&](double value) {
    return evaluate(static_cast<UnaryKind>(function.kind()), value, function.alpha(), function.beta());
  });
  return true;
}

template <class T>
struct Integer {
  static T identity(T x) { return x; }
  static T invert(T x) { return static_cast<T>(~x); }
  static T negate(T x) { return static_cast<T>(0 - static_cast<Wrapping<T>>(x)); }
  static T abs(T x) { return x > 0 ? x : negate(x); }
  static T sign(T x) { return static_cast<T>(x > 0 ? 1 : (x == 0 ? 0 : -1)); }
  static T relu(T x) { return std::max(x, T{0}); }
};

Truth logical_not(Truth x) { return x == 0; }

template <class T>
RowFunction find_function(UnaryKind kind) {
  if constexpr (std::is_integral_v<T>) {
    using Bits = Integer<std::make_unsigned_t<T>>;
    // clang-format off
    switch (kind) {
      case kIdentity: return map_row<Bits::identity>;
      case kNot: return map_row<Bits::invert>;
      case kNeg: return map_row<Bits::negate>;
      case kAbs: return map_row<Integer<T>::abs>;
      case kSign: return map_row<Integer<T>::sign>;
      case kRelu: return map_row<Integer<T>::relu>;
      default: break;
    }
    // clang-format on
  } else if constexpr (std::is_same_v<T, Bool>) {
    if (kind == kIdentity) return map_row<Integer<uint8_t>::identity>;
    if (kind == kNot) return map_row<logical_not>;
  } else if constexpr (std::is_same_v<T, double>) {
    if (kind != kNot && kind < kCount) return evaluate_row;
  }
  return nullptr;
}

Execute prepare(const StepSetup& step, void* plan, Status& status) {
  const fb::Activation& parameters = *step.as<fb::Unary>().function();
  const DType dtype = step.outputs[0].dtype;
  if (dtype == DType::kFloat32) {
    const fb::Instruction only(false, parameters.kind(), 0, 0, parameters.alpha(), parameters.beta());
    return prepare_chain(step, {&only, 1}, plan, status);
  }
  RowFunction function = nullptr;
  if (step.inputs[0].dtype == dtype) {
    visit_dtype(dtype,
                [&]<class T>(T) { function = find_function<T>(static_cast<UnaryKind>(parameters.kind())); });
  }
  return prepare_rows(step, function, plan, status, parameters);
}

}  // namespace

extern constexpr Kernel kUnaryKernel{std::max(sizeof(ChainPlan), sizeof(RowPlan)), 1, 1, prepare, nullptr};

}  // namespace ferrule::cpu
