#include "import/aten/ops/rounded_sizes.h"

#include <cmath>

#include "import/aten/ops/operands.h"

namespace ferrule::aten {
namespace {

/// The denominator is positive.
struct Fraction {
  Size numerator;
  Size denominator = 1;
};

constexpr int64_t kFinestFraction = 1 << 10;
constexpr int kDeepestFormula = 8;

std::optional<Fraction> exact_constant(double value) {
  for (int64_t denominator = 1; denominator <= kFinestFraction; denominator *= 2) {
    const double numerator = value * static_cast<double>(denominator);
    if (std::abs(numerator) < 0x1p31 && numerator == std::floor(numerator))
      return Fraction{static_cast<int64_t>(numerator), denominator};
  }
  return std::nullopt;
}

/// Whether a float64 holds it without rounding.
bool is_exact(const Fraction& x) {
  return x.denominator.is_constant() && kFinestFraction % x.denominator.constant() == 0;
}

/// Only the last step may round, and that as a division, which does not carry a quotient across an integer.
std::optional<Fraction> as_fraction(Value x, int depth = 0) {
  if (const std::optional<double> value = uniform_value(x)) return exact_constant(*value);
  if (x.made_by<ir::Cast>() != nullptr) {
    const std::optional<Shape> sizes = known_sizes(x.node()->input(0));
    return sizes ? std::optional(Fraction{sizes->front()}) : std::nullopt;
  }
  const auto* step = x.made_by<ir::Binary>();
  if (step == nullptr || depth == kDeepestFormula) return std::nullopt;
  const std::optional<Fraction> a = as_fraction(x.node()->input(0), depth + 1);
  const std::optional<Fraction> b = as_fraction(x.node()->input(1), depth + 1);
  if (!a || !b || !is_exact(*a) || !is_exact(*b)) return std::nullopt;
  const Size left = a->numerator * b->denominator;
  const Size right = b->numerator * a->denominator;
  const Size common = a->denominator * b->denominator;
  if (step->kind == BinaryKind::kAdd) return Fraction{left + right, common};
  if (step->kind == BinaryKind::kSub) return Fraction{left - right, common};
  if (step->kind == BinaryKind::kMul) return Fraction{a->numerator * b->numerator, common};
  if (step->kind != BinaryKind::kDiv) return std::nullopt;
  if (x.builder().is_nonnegative(right - 1)) return Fraction{left, right};
  return x.builder().is_nonnegative(-right - 1) ? std::optional(Fraction{-left, -right}) : std::nullopt;
}

Size read_whole(Value x) {
  x.builder().require(to_sizes(abs(x) < 0x1p63).front(),
                      "a float that becomes an integer is NaN, infinite or too large");
  return to_sizes(cast(x, DType::kInt64)).front();
}

}  // namespace

Size rounded_size(Value x, UnaryKind rounding) {
  const std::optional<Fraction> exact = as_fraction(x);
  if (!exact) return read_whole(unary(x, rounding));
  return rounding == UnaryKind::kCeil ? ceil_div(exact->numerator, exact->denominator)
                                      : floor_div(exact->numerator, exact->denominator);
}

Size truncated_size(Value x) {
  const std::optional<Fraction> exact = as_fraction(x);
  if (!exact) return read_whole(x);
  const Size down = rounded_size(x, UnaryKind::kFloor);
  if (x.builder().is_nonnegative(exact->numerator)) return down;
  return select(less(exact->numerator, 0), rounded_size(x, UnaryKind::kCeil), down);
}

}  // namespace ferrule::aten
