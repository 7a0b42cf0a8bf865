// Operators that make complex tensors or take them apart. complex.cpp extends those on real tensors.
#include <numbers>

#include "import/aten/complex.h"
#include "import/aten/operators.h"
#include "import/aten/promotion.h"

namespace ferrule::aten {
namespace {

Complex complex_self(Call& c) {
  const Item self = c.item("self");
  if (self.as<Complex>() == nullptr) fail("self must be complex, not {}", self.describe());
  return *self.as<Complex>();
}

bool has_complex_self(Call& c) { return c.item("self").as<Complex>() != nullptr; }

/// A view of `base` and of more, which therefore cannot follow or pass on a change in place.
Tensor fixed_view(Value value, const Tensor& base) {
  const auto refuse = [](Value /*changed*/) -> Value {
    unsupported(
        "a complex tensor is changed in place while it has a real or conjugate view: clone() that view");
  };
  return {value, base, refuse, refuse};
}

Item complex(Call& c) { return complex_of(c.tensor("real"), c.tensor("imag")); }

Item polar(Call& c) {
  const Value real = c.tensor("abs") * unary(c.tensor("angle"), UnaryKind::kCos);
  return complex_of(real, c.tensor("abs") * unary(c.tensor("angle"), UnaryKind::kSin));
}

Item view_as_complex(Call& c) {
  require_float(c.tensor("self"));
  c.builder().require_equal(c.tensor("self").extent(-1), 2, "the last axis has {} elements, but needs {}");
  const auto part = [&](int64_t index) {
    return *call_operator(c.builder(), "aten::select.int",
                          {c.item("self"), Number::of_integer(-1), Number::of_integer(index)})
                .as<Tensor>();
  };
  return Complex{part(0), part(1)};
}

Item view_as_real(Call& c) { return fixed_view(to_pairs(complex_self(c)), complex_self(c).real); }
Item real(Call& c) { return has_complex_self(c) ? complex_self(c).real : c.item("self"); }
Item imag(Call& c) { return complex_self(c).imaginary; }
Item resolve_conj(Call& c) { return c.item("self"); }

Item conj(Call& c) {
  if (!has_complex_self(c)) return c.item("self");
  const Complex z = complex_self(c);
  const auto negated = [](Value x) { return -x; };
  return Complex{z.real, Tensor(-z.imaginary.read(), z.imaginary, negated, negated)};
}

Item conj_physical(Call& c) {
  if (!has_complex_self(c)) return c.tensor("self");
  return complex_of(complex_self(c).real.read(), -complex_self(c).imaginary.read());
}

Item angle(Call& c) {
  if (has_complex_self(c))
    return call_operator(c.builder(), "aten::atan2", {complex_self(c).imaginary, complex_self(c).real});
  const Value x = cast(c.tensor("self"), at_least_float(c.tensor("self").dtype()));
  return where(x < 0, std::numbers::pi, where(x >= 0, 0, x));
}

constexpr Row kRows[] = {
    {"aten::angle(Tensor self)", angle},
    {"aten::complex(Tensor real, Tensor imag)", complex},
    {"aten::conj(Tensor(a) self)", conj},
    {"aten::_conj(Tensor(a) self)", conj},
    {"aten::conj_physical(Tensor self)", conj_physical},
    {"aten::_conj_physical(Tensor self)", conj_physical},
    {"aten::imag(Tensor(a) self)", imag},
    {"aten::polar(Tensor abs, Tensor angle)", polar},
    {"aten::real(Tensor(a) self)", real},
    {"aten::resolve_conj(Tensor(a) self)", resolve_conj},
    {"aten::view_as_complex(Tensor(a) self)", view_as_complex},
    {"aten::view_as_real(Tensor(a) self)", view_as_real},
};

}  // namespace

extern constexpr Family kComplexNumberFamily{"Complex numbers", kRows};

}  // namespace ferrule::aten
