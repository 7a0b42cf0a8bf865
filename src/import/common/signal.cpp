#include "import/common/signal.h"

#include <numbers>

#include "ir/ops/indexing.h"
#include "ir/ops/transforms.h"

namespace ferrule::importing {
namespace {

Value as_complex(Value signal) {
  require_float(signal);
  const Size& parts = signal.extent(-1);
  signal.builder().require(either(equal(parts, 1), equal(parts, 2)),
                           "the last axis must have 1 element for real samples or 2 for complex ones, not {}",
                           {parts});
  return with_length(widened(signal), -1, 2);
}

/// The whole spectrum of a real signal, whose upper half mirrors the lower's conjugate.
Value mirrored(Value lower, const Size& length) {
  ir::Builder& builder = lower.builder();
  const Size bins = floor_div(length, 2) + 1;
  lower = with_length(lower, -2, bins);
  const Size others = builder.max(length - bins, 0);
  const Value conjugator = builder.constant(ir::Tensor::from_reals({1, -1}, {2}, lower.dtype()));
  const Value upper = slice(lower, -2, others, others, -1) * conjugator;
  return slice(ir::concat({lower, upper}, -2), -2, 0, length);
}

}  // namespace

Value with_length(Value x, int axis, const Size& length) {
  ir::Builder& builder = x.builder();
  Shape after(x.shape().size());
  after[static_cast<size_t>(x.axis(axis))] = builder.max(length - x.extent(axis), 0);
  return slice(pad(x, Shape(after.size()), after), axis, 0, length);
}

Value spectrum_of(Value rows, bool onesided) {
  const Value spectrum = fourier(as_complex(rows), false);
  return onesided ? slice(spectrum, -2, 0, floor_div(rows.extent(-2), 2) + 1) : spectrum;
}

Value signal_of(Value spectrum, const Size& length, bool onesided) {
  const Value bins = as_complex(spectrum);
  const Value sums = fourier(onesided ? mirrored(bins, length) : with_length(bins, -2, length), true);
  return (onesided ? slice(sums, -1, 0, 1) : sums) / size_scalar(bins.builder(), length, bins.dtype());
}

Value frames_of(Value signal, const Size& length, const Size& hop) {
  ir::Builder& builder = signal.builder();
  const Size& samples = signal.extent(1);
  builder.require_nonnegative(hop - 1, "the step between frames must be at least 1, not {}", {hop});
  for (const Size& margin : {length - 1, samples - length})
    builder.require_nonnegative(margin, "a signal of {} samples has no frames of {}", {samples, length});

  const Size count = floor_div(builder.max(samples - length, 0), hop) + 1;
  const Value places =
      positions(builder, count, 0, 2) * size_scalar(builder, hop) + positions(builder, length, 1, 2);
  return gather(signal, places, 1);
}

Value cosine_window(ir::Builder& builder, const Size& size, bool is_periodic,
                    const std::vector<double>& weights) {
  const Value period = size_scalar(builder, is_periodic ? size : size - 1, DType::kFloat64);
  const Value phase = cast(iota(builder, size), DType::kFloat64) * (2 * std::numbers::pi) / period;
  Value y = builder.scalar(weights[0], DType::kFloat64);
  for (size_t k = 1; k < weights.size(); ++k) y = y + weights[k] * unary(k * phase, UnaryKind::kCos);
  return y;
}

}  // namespace ferrule::importing
