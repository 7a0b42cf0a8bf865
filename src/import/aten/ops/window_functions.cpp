#include <cmath>

#include "import/aten/operators.h"
#include "import/common/signal.h"
#include "ir/ops/reduce.h"
#include "ir/ops/transforms.h"

namespace ferrule::aten {
namespace {

bool is_periodic(Call& c) { return !c.has("periodic") || c.flag("periodic"); }

/// A window of one element is 1, whatever its formula.
Value finished(Call& c, Value window) {
  const DType dtype = c.dtype("dtype", DType::kFloat32);
  if (!is_float(dtype)) fail("a window cannot be of {}", name_of(dtype));
  return cast(where(size_scalar(c.builder(), equal(c.size("window_length"), 1), DType::kBool), 1, window),
              dtype);
}

Value of_cosines(Call& c, const std::vector<double>& weights) {
  return finished(c, cosine_window(c.builder(), c.size("window_length"), is_periodic(c), weights));
}

Item hann_window(Call& c) { return of_cosines(c, {0.5, -0.5}); }
Item hamming_window(Call& c) { return of_cosines(c, {c.real("alpha", 0.54), -c.real("beta", 0.46)}); }
Item blackman_window(Call& c) { return of_cosines(c, {0.42, -0.5, 0.08}); }

/// From -1 to 1 over the window.
Value offsets(Call& c) {
  const Size length = c.size("window_length");
  const Value period = size_scalar(c.builder(), is_periodic(c) ? length : length - 1, DType::kFloat64);
  return 2 * cast(iota(c.builder(), length), DType::kFloat64) / period - 1;
}

Item bartlett_window(Call& c) { return finished(c, 1 - abs(offsets(c))); }

/// I0(beta * sqrt(1 - t^2)) / I0(beta), where I0(x) is the sum of (x^2 / 4)^k / k!^2.
Item kaiser_window(Call& c) {
  constexpr double kLargestBeta = 700;
  const double beta = std::abs(c.real("beta", 12));
  if (!(beta <= kLargestBeta)) unsupported("beta may be up to {}, not {}", kLargestBeta, beta);
  // The terms peak at k = beta / 2, and are negligible from here on.
  const int64_t terms = static_cast<int64_t>(beta) + 20;
  const Value k = cast(iota(c.builder(), terms), DType::kFloat64) + 1;
  const auto bessel = [&](Value share) {
    const Value ratios = unsqueeze(share, {-1}) * (beta * beta / 4) / (k * k);
    return 1 + reduce(ReduceKind::kSum, accumulate(ReduceKind::kProd, ratios, -1), {-1}, /*keep_axes=*/false);
  };
  const Value t = offsets(c);
  const Value peak = bessel(c.builder().scalar(1, DType::kFloat64));
  return finished(c, bessel(1 - t * t) / peak);
}

constexpr Row kRows[] = {
    {"aten::bartlett_window(int window_length, *, ScalarType? dtype=None, Layout? layout=None, Device? "
     "device=None, bool? pin_memory=None)",
     bartlett_window},
    {"aten::bartlett_window.periodic(int window_length, bool periodic, *, ScalarType? dtype=None, Layout? "
     "layout=None, Device? device=None, bool? pin_memory=None)",
     bartlett_window},
    {"aten::blackman_window(int window_length, *, ScalarType? dtype=None, Layout? layout=None, Device? "
     "device=None, bool? pin_memory=None)",
     blackman_window},
    {"aten::blackman_window.periodic(int window_length, bool periodic, *, ScalarType? dtype=None, Layout? "
     "layout=None, Device? device=None, bool? pin_memory=None)",
     blackman_window},
    {"aten::hamming_window(int window_length, *, ScalarType? dtype=None, Layout? layout=None, Device? "
     "device=None, bool? pin_memory=None)",
     hamming_window},
    {"aten::hamming_window.periodic(int window_length, bool periodic, *, ScalarType? dtype=None, Layout? "
     "layout=None, Device? device=None, bool? pin_memory=None)",
     hamming_window},
    {"aten::hamming_window.periodic_alpha(int window_length, bool periodic, float alpha, *, ScalarType? "
     "dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None)",
     hamming_window},
    {"aten::hamming_window.periodic_alpha_beta(int window_length, bool periodic, float alpha, float beta, *, "
     "ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None)",
     hamming_window},
    {"aten::hann_window(int window_length, *, ScalarType? dtype=None, Layout? layout=None, Device? "
     "device=None, bool? pin_memory=None)",
     hann_window},
    {"aten::hann_window.periodic(int window_length, bool periodic, *, ScalarType? dtype=None, Layout? "
     "layout=None, Device? device=None, bool? pin_memory=None)",
     hann_window},
    {"aten::kaiser_window(int window_length, *, ScalarType? dtype=None, Layout? layout=None, Device? "
     "device=None, bool? pin_memory=None)",
     kaiser_window},
    {"aten::kaiser_window.periodic(int window_length, bool periodic, *, ScalarType? dtype=None, Layout? "
     "layout=None, Device? device=None, bool? pin_memory=None)",
     kaiser_window},
    {"aten::kaiser_window.beta(int window_length, bool periodic, float beta, *, ScalarType? dtype=None, "
     "Layout? layout=None, Device? device=None, bool? pin_memory=None)",
     kaiser_window},
};

}  // namespace

extern constexpr Family kWindowFunctionFamily{"Window functions", kRows};

}  // namespace ferrule::aten
