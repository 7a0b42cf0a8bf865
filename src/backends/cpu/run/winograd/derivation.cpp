// Picks a convolution's tiles when its program is loaded, and transforms its weights for them.
#include <algorithm>
#include <optional>

#include "backends/cpu/run/winograd/tiling.h"
#include "backends/cpu/run/winograd/transforms.h"

namespace ferrule::cpu {
namespace winograd {
namespace {

/// Reading a weight from main memory takes about as long as this many multiplications by it.
constexpr double kMultiplicationsPerRead = 14;

double real(int64_t count) { return static_cast<double>(count); }

/// In multiplications.
double cost_of(const Tiles& tiles) {
  // For each element at each point. Finding a segment's inputs costs as much as some more channels.
  constexpr double kInputTransform = 7;
  constexpr double kOutputTransform = 6;
  constexpr int64_t kSegmentChannels = 12;
  const double outputs = real(round_up(tiles.outputs, kPanelWidth));
  const double inputs =
      real(tiles.segments()) * real(round_up(tiles.channels, kPanelWidth) + kSegmentChannels);
  const double count = real(tiles.count());
  return real(tiles.points()) * (std::max(count, kMultiplicationsPerRead) * real(tiles.terms()) * outputs +
                                 count * (kInputTransform * inputs + kOutputTransform * outputs));
}

/// The windows and the extents, at their bounds, of a step whose weights may be transformed.
std::optional<ConvGeometry> outline(const StepSetup& step) {
  constexpr int64_t kFewestChannels = 8;
  constexpr int64_t kMostRows = 1 << 21;
  const auto& conv = step.as<fb::Conv>();
  const Operand& x = step.inputs[kInput];
  const Operand& y = step.outputs[0];
  const Operand& weights = step.inputs[kWeights];
  if (!conv.may_transform() || conv.weights() != fb::ConvWeights::Panels || conv.groups() != 1 ||
      conv.transposed() || conv.windows()->size() != kWindowAxes || x.rank != kImageRank ||
      y.rank != kImageRank || x.shape[kChannelAxis] < kFewestChannels ||
      y.shape[kChannelAxis] <= kPanelWidth / 2 || y.shape[kChannelAxis] > kMostRows) {
    return std::nullopt;
  }
  ConvGeometry geometry{};
  int64_t rows = x.shape[kChannelAxis];
  for (uint32_t i = kPositionAxes; i-- > 0;) {
    const fb::Window window = i == 0 ? fb::Window(1, 1, 1) : *conv.windows()->Get(i - 1);
    if (std::min({window.size(), window.stride(), window.dilation()}) < 1) return std::nullopt;
    geometry.axes[i] = {x.shape[i],      y.shape[i],        window.size(),
                        window.stride(), window.dilation(), window.size() / 2};
    geometry.axes[i].weight_stride = saturating_mul(rows, kPanelWidth);
    rows = saturating_mul(rows, window.size());
  }
  const bool suits = geometry.axes[1].size == 1 && geometry.axes[1].stride == 1 && rows < kMostRows &&
                     weights.dtype == DType::kFloat32 &&
                     weights.has_shape({1, ceil_div(y.shape[kChannelAxis], kPanelWidth), rows, kPanelWidth});
  return suits ? std::optional(geometry) : std::nullopt;
}

void transform_weights(const StepSetup& step, uint32_t variant, const void* weights, void* derived) {
  const auto form = static_cast<TileForm>(variant);
  const Tiles tiles = *tiles_at_bounds(step, form);
  const auto& [down, across, images, channels, outputs] = tiles;
  const Transforms transforms = transforms_for(step.isa, form);
  const int64_t segment_floats = channels * kPanelWidth;
  const int64_t panel_floats = tiles.segments() * segment_floats;
  for (int64_t column = 0; column < outputs; column += kPanelWidth) {
    const int64_t block = column / kBlockColumns * kBlockColumns;
    const int64_t block_panels = ceil_div(std::min(kBlockColumns, outputs - block), kPanelWidth);
    const float* panel =
        static_cast<const float*>(weights) + column * channels * down.axis.size * across.axis.size;
    float* to = static_cast<float*>(derived) + (block * tiles.points() + column - block) * tiles.terms();
    for (int64_t segment = 0; segment < tiles.segments(); ++segment, to += segment_floats) {
      const float* taps[kTaps * kTaps];
      for (int64_t tap = 0; tap < down.taps() * across.taps(); ++tap) {
        const int64_t i = segment / across.segments() * down.taps() + tap / across.taps();
        const int64_t j = segment % across.segments() * across.taps() + tap % across.taps();
        const bool exists = i < down.axis.size && j < across.axis.size;
        taps[tap] = exists ? panel + i * down.axis.weight_stride + j * across.axis.weight_stride : nullptr;
      }
      transforms.of_weights(taps, segment_floats, {to, block_panels * panel_floats});
    }
  }
}

}  // namespace

std::optional<Tiles> tiles_at_bounds(const StepSetup& step, TileForm form) {
  const std::optional<ConvGeometry> geometry = outline(step);
  if (!geometry) return std::nullopt;
  const Tiles tiles(form, *geometry, step.inputs[kInput].shape[kChannelAxis],
                    step.outputs[0].shape[kChannelAxis]);
  const auto suits = [](const TiledAxis& each) {
    return each.tile == 1 || (each.axis.stride == 1 && each.axis.size >= kTaps);
  };
  return suits(tiles.down) && suits(tiles.across) ? std::optional(tiles) : std::nullopt;
}

bool saves_time(const Tiles& tiles) {
  // The direct way skips taps in the padding.
  const auto taps_inside = [](const ConvAxis& axis) {
    const double border =
        std::clamp(real(axis.padding) / real(axis.dilation * axis.stride), 0.0, real(axis.size / 2));
    return std::max(real(axis.outputs) * real(axis.size) - border * (border + 1) * real(axis.dilation),
                    real(axis.outputs));
  };
  const ConvAxis& down = tiles.down.axis;
  const ConvAxis& across = tiles.across.axis;
  const double taps = std::max(real(tiles.images) * taps_inside(down) * taps_inside(across),
                               kMultiplicationsPerRead * real(down.size * across.size));
  constexpr double kClearSaving = 0.85;
  return cost_of(tiles) <
         kClearSaving * taps * real(tiles.channels) * real(round_up(tiles.outputs, kPanelWidth));
}

}  // namespace winograd

Derivation winograd_derivation(const StepSetup& step) {
  using namespace winograd;
  // Where an image has no bound, so wide a layer most likely has a small one, which large tiles do not suit.
  constexpr int64_t kWideLayer = int64_t{384} * 384;
  Derivation best;
  double least = 0;
  for (const TileForm form : {TileForm::k4x4, TileForm::k2x2, TileForm::k1x4, TileForm::k4x1}) {
    std::optional<Tiles> tiles = tiles_at_bounds(step, form);
    if (!tiles) continue;
    const bool is_image = tiles->down.axis.outputs > 1 && tiles->across.axis.outputs > 1;
    const int64_t likely = is_image && tiles->channels * tiles->outputs > kWideLayer ? 8 : 1024;
    for (ConvAxis* axis : {&tiles->down.axis, &tiles->across.axis}) {
      if (axis->outputs > kMaxElements) axis->outputs = likely * axis->dilation;
    }
    if (tiles->images > kMaxElements) tiles->images = 1;
    if (!saves_time(*tiles) || (best.bytes > 0 && cost_of(*tiles) >= least)) continue;
    least = cost_of(*tiles);
    const auto form_of = [](int64_t a, int64_t b, int64_t c) {
      return static_cast<uint64_t>(a << 42 | b << 21 | c);
    };
    best = {kWeights, static_cast<uint32_t>(form), tiles->weight_bytes(), transform_weights,
            form_of(tiles->channels, tiles->down.axis.size, tiles->across.axis.size)};
  }
  return best;
}

}  // namespace ferrule::cpu
