// A signal's last axis holds each sample's real part, and its imaginary part if it has one.
#include "import/common/signal.h"
#include "import/common/formulas.h"
#include "import/onnx/element_types.h"
#include "import/onnx/ops/common.h"
#include "ir/ops/transforms.h"

namespace ferrule::onnx {
namespace {

Size length_in(Value x, std::string_view what) {
  return sizes_in(scalar_of(x, what), what, kNotNegative).front();
}

Value dft(Node& n) {
  const Value x = n.input(0);
  require_least_rank(x, 2, "the input");
  const bool inverse = n.flag("inverse");
  const bool onesided = n.flag("onesided");
  const std::optional<Size> given_length =
      is_absent(n.optional_input(1)) ? std::nullopt : std::optional(length_in(n.input(1), "dft_length"));
  const auto transform = [&](int axis) {
    if (axis == x.rank() - 1) fail("the last axis holds the parts of a sample, and cannot be transformed");
    const Size length =
        given_length.value_or(inverse && onesided ? 2 * (x.extent(axis) - 1) : x.extent(axis));
    n.builder().require_nonnegative(length - 1, "a transform cannot have the length {}", {length});
    const Value rows = move_axis(x, axis, -2);
    const Value y =
        inverse ? signal_of(rows, length, onesided) : spectrum_of(with_length(rows, -2, length), onesided);
    return cast(move_axis(y, -2, axis), x.dtype());
  };
  if (n.opset() < 20) return transform(x.axis(n.integer("axis", 1)));
  return n.optional_input(2) ? along_given_axis(x, n.input(2), transform) : transform(x.rank() - 2);
}

Value stft(Node& n) {
  ir::Builder& builder = n.builder();
  // PyTorch's exporter leaves out the last axis of a real signal.
  const Value signal = n.input(0).rank() == 2 ? unsqueeze(n.input(0), {2}) : n.input(0);
  require_rank(signal, 3, "the signal");
  const Size& samples = signal.extent(1);
  const Size hop = length_in(n.input(1), "frame_step");
  const Value window = is_absent(n.optional_input(2)) ? Value() : n.input(2);
  if (window) require_rank(window, 1, "the window");
  Size length = window ? window.extent(0) : samples;
  if (!is_absent(n.optional_input(3))) {
    const Size given = length_in(n.input(3), "frame_length");
    if (window) builder.require_equal(length, given, "the window has {} elements, but frame_length is {}");
    if (!window || given.is_constant()) length = given;
  }
  Value frames = frames_of(signal, length, hop);
  if (window) frames = widened(frames) * widened(reshape(window, {length, 1}));
  return cast(spectrum_of(frames, n.flag("onesided", true)), signal.dtype());
}

Value in_output_type(Node& n, Value y) {
  return cast(y, to_dtype(n.integer("output_datatype", static_cast<int64_t>(DType::kFloat32))));
}

Value cosine_window_op(Node& n, const std::vector<double>& weights) {
  const Size size = length_in(n.input(0), "the size");
  return in_output_type(n, cosine_window(n.builder(), size, n.flag("periodic", true), weights));
}

Value hann_window(Node& n) { return cosine_window_op(n, {0.5, -0.5}); }

Value hamming_window(Node& n) {
  if (n.opset() < 29) return cosine_window_op(n, {25.0 / 46, -21.0 / 46});
  return cosine_window_op(n, {n.real("alpha", 0.54F), -n.real("beta", 0.46F)});
}

Value blackman_window(Node& n) { return cosine_window_op(n, {0.42, -0.5, 0.08}); }

Value mel_weight_matrix(Node& n) {
  ir::Builder& builder = n.builder();
  const auto number = [&](size_t input, std::string_view what) {
    return cast(scalar_of(n.input(input), what), DType::kFloat64);
  };
  const auto counting = [&](const Size& count) { return cast(iota(builder, count), DType::kFloat64); };
  const Size filters = length_in(n.input(0), "num_mel_bins");
  const Size length = length_in(n.input(1), "dft_length");
  const Value rate = number(2, "sample_rate");
  const Value lowest = number(3, "lower_edge_hertz");
  const Value highest = number(4, "upper_edge_hertz");
  require_everywhere((rate > 0) & (lowest >= 0) & (lowest <= highest),
                     "the sample rate must be positive, and the edges must rise from 0 or more");

  // The mel scale's constant factor cancels on the way back to hertz.
  constexpr double kCornerHertz = 700;
  const Value first = log(1 + lowest / kCornerHertz);
  const Value step =
      (log(1 + highest / kCornerHertz) - first) / size_scalar(builder, filters + 2, DType::kFloat64);
  const Value hertz = kCornerHertz * (exp(first + step * counting(filters + 2)) - 1);
  const Value edges = floor(size_scalar(builder, length + 1, DType::kFloat64) * hertz / rate);
  const Value left = slice(edges, 0, 0, filters);
  const Value peak = slice(edges, 0, 1, filters);
  const Value right = slice(edges, 0, 2, filters);
  const Value bin = unsqueeze(counting(floor_div(length, 2) + 1), {1});
  const Value slopes = where(bin < peak, (bin - left) / (peak - left), (right - bin) / (right - peak));
  return in_output_type(n, where(equals(bin, peak), 1, maximum(slopes, 0)));
}

Value det(Node& n) { return determinant(n.input(0)); }

constexpr Operator kSignalRows[] = {
    {"BlackmanWindow", 17, blackman_window},
    {"DFT", 17, dft},
    {"Det", 11, det},
    {"HammingWindow", 17, hamming_window},
    {"HannWindow", 17, hann_window},
    {"MelWeightMatrix", 17, mel_weight_matrix},
    {"STFT", 17, stft},
};

}  // namespace

extern constexpr Family kSignalFamily{"Signals and determinants", kSignalRows};

}  // namespace ferrule::onnx
