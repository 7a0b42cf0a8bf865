#include "import/aten/complex.h"
#include "import/aten/operators.h"
#include "import/aten/promotion.h"
#include "import/common/formulas.h"
#include "import/common/signal.h"
#include "ir/ops/indexing.h"

namespace ferrule::aten {
namespace {

/// An argument as a signal: its last axis holds one part, or two if it is complex.
Value signal_in(Call& c, std::string_view name) {
  const Item given = c.item(name);
  if (const auto* z = given.as<Complex>()) return to_pairs(*z);
  const Value x = c.tensor(name);
  if (is_half(x.dtype())) unsupported("a transform needs float32 or float64, not {}", name_of(x.dtype()));
  return unsqueeze(cast(x, at_least_float(x.dtype())), {-1});
}

Item as_item(Value signal) {
  return signal.extent(-1) == 2 ? Item(from_pairs(signal)) : Item(squeeze(signal, {-1}));
}

/// A transform over some axes, of which the last may be one-sided.
struct Transform {
  bool is_inverse = false;
  bool is_onesided = false;
  Integers axes;
  /// Empty, or -1, for all that there is.
  Shape lengths;
  /// The forward transform divides by this power of the samples' count, and the inverse by the rest.
  double power = 0;

  Item of(Value x) const {
    if (!lengths.empty() && lengths.size() != axes.size())
      fail("there are {} lengths for {} axes", lengths.size(), axes.size());
    if (is_onesided && !is_inverse && x.extent(-1) != 1) fail("a one-sided transform needs a real input");
    const Integers places = distinct_axes(pick(x, -1, 0), axes);
    Size count = 1;
    for (size_t step = 0; step < places.size(); ++step) {
      const size_t i = is_inverse ? step : places.size() - 1 - step;
      const bool halves = is_onesided && i + 1 == places.size();
      const Value rows = move_axis(x, places[i], -2);
      Size length = halves && is_inverse ? 2 * (rows.extent(-2) - 1) : rows.extent(-2);
      if (!lengths.empty() && lengths[i] != -1) length = lengths[i];
      x.builder().require_nonnegative(length - 1, "a transform cannot have the length {}", {length});
      x = move_axis(
          is_inverse ? signal_of(rows, length, halves) : spectrum_of(with_length(rows, -2, length), halves),
          -2, places[i]);
      count = count * length;
    }
    if (power == 0) return as_item(x);
    return as_item(x * binary(BinaryKind::kPow, size_scalar(x.builder(), count, x.dtype()),
                              is_inverse ? power : -power));
  }
};

double power_of_norm(const std::string& norm) {
  if (norm == "ortho") return 0.5;
  if (!norm.empty() && norm != "backward" && norm != "forward") fail("norm cannot be {}", in_quotes(norm));
  return norm == "forward" ? 1 : 0;
}

template <bool kInverse, bool kOnesided>
Item fft(Call& c) {
  const Value x = signal_in(c, "self");
  const Shape lengths = c.sizes(c.name_at(1));
  const Integers axes =
      c.has("dim") ? c.integers("dim") : axis_range(lengths.empty() ? 1 - x.rank() : -std::ssize(lengths), 0);
  return Transform{kInverse, kOnesided, axes, lengths, power_of_norm(c.text("norm"))}.of(x);
}

/// The three that the others decompose into.
Item core_fft(Call& c) {
  const int64_t normalization = c.integer("normalization");
  if (normalization < 0 || normalization > 2) fail("normalization cannot be {}", normalization);
  const bool gives_reals = c.has("last_dim_size");
  Transform transform{gives_reals || (c.has("forward") && !c.flag("forward")),
                      gives_reals || c.flag("onesided"), c.integers("dim")};
  if (gives_reals && !transform.axes.empty())
    transform.lengths = join(Shape(transform.axes.size() - 1, -1), {c.size("last_dim_size")});
  const double power = static_cast<double>(normalization) / 2;
  transform.power = transform.is_inverse ? 1 - power : power;
  return transform.of(signal_in(c, "self"));
}

template <bool kInverse>
Item fft_shift(Call& c) {
  Value x = c.tensor("self");
  for (const int64_t axis : c.has("dim") ? c.integers("dim") : axis_range(0, x.rank())) {
    const Size extent = x.extent(axis);
    const Size cut = kInverse ? floor_div(extent, 2) : ceil_div(extent, 2);
    x = assume_shape(ir::concat({slice(x, axis, cut, extent - cut), slice(x, axis, 0, cut)}, axis),
                     x.shape());
  }
  return x;
}

template <bool kOnesided>
Item fft_frequencies(Call& c) {
  const Size count = c.size("n");
  const auto real = [&](const Size& size) { return size_scalar(c.builder(), size, DType::kFloat64); };
  Value bins = cast(iota(c.builder(), kOnesided ? floor_div(count, 2) + 1 : count), DType::kFloat64);
  if (!kOnesided) bins = where(bins < real(ceil_div(count, 2)), bins, bins - real(count));
  return cast(bins / (real(count) * c.real("d")), c.dtype("dtype", DType::kFloat32));
}

/// What stft and istft share.
struct Framing {
  Framing(Call& c, DType dtype)
      : length(c.size("n_fft")), hop(c.has("hop_length") ? c.size("hop_length") : floor_div(length, 4)) {
    ir::Builder& builder = c.builder();
    const Size taps = c.has("win_length") ? c.size("win_length") : length;
    for (const Size& margin : {taps - 1, length - taps})
      builder.require_nonnegative(margin, "win_length is {}, but must be from 1 to n_fft, which is {}",
                                  {taps, length});
    builder.require_nonnegative(hop - 1, "hop_length must be at least 1, not {}", {hop});
    window = c.has("window") ? cast(require_shape(c.tensor("window"), {taps}, "window"), dtype)
                             : full(builder, {taps}, 1, dtype);
    window = unsqueeze(
        assume_shape(pad(window, {floor_div(length - taps, 2)}, {ceil_div(length - taps, 2)}), {length}),
        {1});
    margin_size = c.flag("center") ? floor_div(length, 2) : 0;
    scale = c.flag("normalized") ? sqrt(size_scalar(builder, length, dtype)) : builder.scalar(1, dtype);
  }

  Size length;
  Size hop;
  /// Added at each end of the signal.
  Size margin_size;
  /// [length, 1]
  Value window;
  /// What a spectrum is divided by.
  Value scale;
};

PadKind pad_kind(const std::string& mode) {
  if (mode == "reflect") return PadKind::kReflect;
  if (mode == "replicate") return PadKind::kEdge;
  if (mode == "circular") return PadKind::kWrap;
  if (!mode.empty() && mode != "constant") fail("pad_mode cannot be {}", in_quotes(mode));
  return PadKind::kConstant;
}

Item stft(Call& c) {
  const Value given = signal_in(c, "self");
  const Value x = given.rank() == 2 ? unsqueeze(given, {0}) : given;
  if (x.rank() != 3) fail("the signal must have rank 1 or 2, not {}", given.rank() - 1);
  const bool is_real = x.extent(2) == 1;
  const Framing framing(c, x.dtype());
  const Shape margins{0, framing.margin_size, 0};
  const Value frames =
      frames_of(pad(x, margins, margins, pad_kind(c.text("pad_mode"))), framing.length, framing.hop);
  const bool is_onesided = c.has("onesided") ? c.flag("onesided") : is_real;
  Value y = move_axis(spectrum_of(frames * (framing.window / framing.scale), is_onesided), 1, 2);
  if (given.rank() == 2) y = squeeze(y, {0});
  return (c.has("return_complex") ? c.flag("return_complex") : !is_real) ? Item(from_pairs(y)) : Item(y);
}

/// From [frames, length, ...] to the sum of the frames, each `hop` after the last.
Value overlapped(Value frames, const Size& hop) {
  ir::Builder& builder = frames.builder();
  const Size samples = (frames.extent(0) - 1) * hop + frames.extent(1);
  const Value places = positions(builder, frames.extent(0), 0, 2) * size_scalar(builder, hop) +
                       positions(builder, frames.extent(1), 1, 2);
  return scatter(full(builder, join({samples}, extents(frames, 2, frames.rank())), 0, frames.dtype()), frames,
                 {places}, ScatterKind::kAdd);
}

Item istft(Call& c) {
  constexpr double kLeastOverlap = 1e-11;
  ir::Builder& builder = c.builder();
  const Value given = signal_in(c, "self");
  const Value x = given.rank() == 3 ? unsqueeze(given, {0}) : given;
  if (x.rank() != 4 || x.extent(3) != 2) fail("the spectrogram must be complex, and of rank 2 or 3");
  const Framing framing(c, x.dtype());
  const Size is_whole = equal(x.extent(1), framing.length);
  const Size is_half = equal(x.extent(1), floor_div(framing.length, 2) + 1);
  Size fits = c.flag("return_complex") ? is_whole : either(is_whole, is_half);
  if (c.has("onesided")) fits = fits * (c.flag("onesided") ? is_half : is_whole);
  builder.require(fits, "{} frequencies do not fit an n_fft of {}", {x.extent(1), framing.length});
  // torch reads only the lower half of a real signal's spectrum.
  const Value frames = signal_of(move_axis(x, 1, 2), framing.length, !c.flag("return_complex")) *
                       (framing.window * framing.scale);
  const Value sums = overlapped(move_axis(frames, 0, 2), framing.hop);
  const Value weights =
      overlapped(broadcast(framing.window * framing.window, {x.extent(2), framing.length, 1}), framing.hop);
  const Size length = c.has("length") ? c.size("length") : sums.extent(0) - 2 * framing.margin_size;
  const auto trimmed = [&](Value all) {
    return slice(all, 0, framing.margin_size, builder.min(length, all.extent(0) - framing.margin_size));
  };
  require_everywhere(trimmed(weights) > kLeastOverlap, "the windows leave a sample uncovered");
  const Value y = with_length(move_axis(trimmed(sums) / unsqueeze(trimmed(weights), {2}), 0, 1), 1, length);
  return as_item(given.rank() == 3 ? squeeze(y, {0}) : y);
}

constexpr Row kRows[] = {
    {"aten::_fft_c2c(Tensor self, SymInt[] dim, int normalization, bool forward)", core_fft},
    {"aten::_fft_c2r(Tensor self, int[] dim, int normalization, SymInt last_dim_size)", core_fft},
    {"aten::_fft_r2c(Tensor self, int[] dim, int normalization, bool onesided)", core_fft},
    {"aten::fft_fft(Tensor self, SymInt? n=None, int dim=-1, str? norm=None)", fft<false, false>},
    {"aten::fft_fft2(Tensor self, SymInt[1]? s=None, int[1] dim=[-2, -1], str? norm=None)",
     fft<false, false>},
    {"aten::fft_fftn(Tensor self, SymInt[1]? s=None, int[1]? dim=None, str? norm=None)", fft<false, false>},
    {"aten::fft_ifft(Tensor self, SymInt? n=None, int dim=-1, str? norm=None)", fft<true, false>},
    {"aten::fft_ifft2(Tensor self, SymInt[1]? s=None, int[1] dim=[-2, -1], str? norm=None)",
     fft<true, false>},
    {"aten::fft_ifftn(Tensor self, SymInt[1]? s=None, int[1]? dim=None, str? norm=None)", fft<true, false>},
    {"aten::fft_rfft(Tensor self, SymInt? n=None, int dim=-1, str? norm=None)", fft<false, true>},
    {"aten::fft_rfft2(Tensor self, SymInt[1]? s=None, int[1] dim=[-2, -1], str? norm=None)",
     fft<false, true>},
    {"aten::fft_rfftn(Tensor self, SymInt[1]? s=None, int[1]? dim=None, str? norm=None)", fft<false, true>},
    {"aten::fft_irfft(Tensor self, SymInt? n=None, int dim=-1, str? norm=None)", fft<true, true>},
    {"aten::fft_irfft2(Tensor self, SymInt[1]? s=None, int[1] dim=[-2, -1], str? norm=None)",
     fft<true, true>},
    {"aten::fft_irfftn(Tensor self, SymInt[1]? s=None, int[1]? dim=None, str? norm=None)", fft<true, true>},
    {"aten::fft_fftshift(Tensor self, int[1]? dim=None)", fft_shift<false>},
    {"aten::fft_ifftshift(Tensor self, int[1]? dim=None)", fft_shift<true>},
    {"aten::fft_fftfreq(int n, float d=1., *, ScalarType? dtype=None, Layout? layout=None, Device? "
     "device=None, bool? pin_memory=None)",
     fft_frequencies<false>},
    {"aten::fft_rfftfreq(int n, float d=1., *, ScalarType? dtype=None, Layout? layout=None, Device? "
     "device=None, bool? pin_memory=None)",
     fft_frequencies<true>},
    {"aten::stft(Tensor self, int n_fft, int? hop_length=None, int? win_length=None, Tensor? window=None, "
     "bool normalized=False, bool? onesided=None, bool? return_complex=None, bool? align_to_window=None)",
     stft},
    {"aten::stft.center(Tensor self, int n_fft, int? hop_length=None, int? win_length=None, Tensor? "
     "window=None, bool center=True, str pad_mode=\"reflect\", bool normalized=False, bool? onesided=None, "
     "bool? return_complex=None, bool? align_to_window=None)",
     stft},
    {"aten::istft(Tensor self, int n_fft, int? hop_length=None, int? win_length=None, Tensor? window=None, "
     "bool center=True, bool normalized=False, bool? onesided=None, int? length=None, bool "
     "return_complex=False)",
     istft},
};

}  // namespace

extern constexpr Family kFourierFamily{"Fourier transforms", kRows};

}  // namespace ferrule::aten
