#include "backends/xnnpack/run/shapes.h"

#include <algorithm>

#include "base/checked.h"

namespace ferrule::xnnpack {
namespace {

/// XNNPACK holds windows and padding in 32 bits.
constexpr int64_t kLongestAxis = (int64_t{1} << 24) - 1;
/// It finds a pixel's place in a float, which along a longer axis can round up to one past the last.
constexpr int64_t kLongestResize = int64_t{1} << 22;
/// It makes a table with a pointer for each tap of each window.
constexpr int64_t kMostTaps = int64_t{1} << 28;

int64_t span_of(const blob::Window& window) { return (int64_t{window.size()} - 1) * window.dilation() + 1; }

bool broadcast_to(const Extents& a, const Extents& b, const Extents& y) {
  for (size_t i = 0; i < y.rank; ++i) {
    if (y[i] != std::max(a[i], b[i]) || (a[i] != b[i] && std::min(a[i], b[i]) != 1)) return false;
  }
  return a.rank == y.rank && b.rank == y.rank;
}

}  // namespace

int64_t Extents::count() const {
  int64_t count = 1;
  for (const int64_t extent : span()) count = saturating_mul(count, extent);
  return count;
}

bool Shapes::init(const Subgraph& subgraph, const Allocator& allocator, Status& status) {
  subgraph_ = &subgraph;
  return sizes_.init(*subgraph.stored().formulas(), allocator, status) &&
         tensors_.allocate(allocator, subgraph.tensor_count(), status);
}

Extents Shapes::evaluate(const flatbuffers::Vector<int32_t>& sizes) {
  Extents extents;
  for (const int size : sizes) extents.values[extents.rank++] = sizes_[size];
  return extents;
}

bool Shapes::are_bound_to(std::span<const ferrule_tensor> inputs) const {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!std::ranges::equal(tensors_[i].span(), std::span(inputs[i].shape, inputs[i].rank))) return false;
  }
  return true;
}

Verdict Shapes::bind(std::span<const ferrule_tensor> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto& shape = *subgraph_->tensor(static_cast<int>(i)).shape();
    for (uint32_t axis = 0; axis < shape.size() && axis < inputs[i].rank; ++axis) {
      const fb::Size& formula = sizes_.formula(shape[axis]);
      if (formula.op() == fb::SizeOp::Dimension) sizes_.bind(formula.a(), inputs[i].shape[axis]);
    }
  }
  for (size_t i = 0; i < tensors_.size(); ++i) {
    tensors_[i] = evaluate(*subgraph_->tensor(static_cast<int>(i)).shape());
    if (std::ranges::min(tensors_[i].values) < 0) return Verdict::kDamaged;
    if (i < inputs.size() && inputs[i].dtype != FERRULE_FLOAT32 && tensors_[i].count() > 0)
      return Verdict::kDamaged;
  }
  if (!are_bound_to(inputs)) return Verdict::kDamaged;
  for (const blob::Node* node : *subgraph_->stored().nodes()) {
    if (const Verdict verdict = judge(*node); verdict != Verdict::kFits) return verdict;
  }
  return Verdict::kFits;
}

Verdict Shapes::judge(const blob::Node& node) {
  const Extents& x = operand(node, 0);
  const Extents& y = of(node.output());
  const auto is_beyond = [this](int tensor) {
    return of(tensor).count() == 0 || of(tensor).count() > kMaxElements;
  };
  if (is_beyond(node.output()) || std::any_of(node.inputs()->begin(), node.inputs()->end(), is_beyond))
    return Verdict::kNeedsCpu;
  if (!has_sound_shapes(node)) return Verdict::kDamaged;

  bool suits = true;
  if (node.windows()->size() > 0) {
    const int64_t taps = int64_t{node.windows()->Get(0)->size()} * node.windows()->Get(1)->size();
    suits = suits_window(node, 0) && suits_window(node, 1) && saturating_mul(taps, y[1] * y[2]) <= kMostTaps;
  } else if (node.kind() >= blob::Kind::ResizeHalfPixel && node.kind() <= blob::Kind::ResizeAsymmetric) {
    suits = std::max({x[1], x[2], y[1], y[2]}) <= kLongestResize &&
            resizes_closely(node.kind(), x[1], y[1]) && resizes_closely(node.kind(), x[2], y[2]);
  }
  return suits ? Verdict::kFits : Verdict::kNeedsCpu;
}

bool Shapes::has_sound_shapes(const blob::Node& node) {
  using blob::Kind;
  const Extents& x = operand(node, 0);
  const Extents& y = of(node.output());
  if (node.kind() == Kind::Reshape) return y.rank > 0 && x.count() == y.count();
  if (node.kind() == Kind::Transpose) {
    const Extents read = evaluate(*node.sizes());
    return std::ranges::min(read.values) >= 0 && read.count() == x.count() && x.count() == y.count();
  }
  if (y.rank == 0 || x.rank != y.rank) return false;
  if (node.kind() <= Kind::Max) return broadcast_to(x, operand(node, 1), y);
  if (node.kind() <= Kind::Softmax) return x == y;

  const bool is_image = x.rank == 4 && x[0] == y[0];
  const int64_t channels = x[x.rank - 1];
  const int64_t outputs = y[y.rank - 1];
  switch (node.kind()) {
    case Kind::PRelu:
      return is_image && x == y && operand(node, 1) == Extents{{channels}, 1};
    case Kind::Conv:
    case Kind::Deconv:
      return is_image && channels % node.groups() == 0 && outputs % node.groups() == 0 &&
             operand(node, 1) == Extents{{outputs, node.windows()->Get(0)->size(),
                                          node.windows()->Get(1)->size(), channels / node.groups()},
                                         4} &&
             operand(node, 2) == Extents{{outputs}, 1};
    case Kind::GlobalAverage:
      return is_image && y == Extents{{x[0], 1, 1, channels}, 4};
    case Kind::Pad: {
      const Extents before = evaluate(*node.sizes());
      for (size_t i = 0; i < x.rank; ++i) {
        if (before[i] < 0 || before[i] > y[i] - x[i]) return false;
      }
      return true;
    }
    default:
      return is_image && channels == outputs;
  }
}

Padding Shapes::padding(const blob::Node& node, uint32_t axis) {
  const blob::Window& window = *node.windows()->Get(axis);
  const int64_t x = operand(node, 0)[axis + 1];
  const int64_t y = of(node.output())[axis + 1];
  const int64_t before = sizes_[window.pad_before()];
  if (node.kind() == blob::Kind::Deconv)
    return {before, (x - 1) * window.stride() + span_of(window) - before - y};
  return {before, std::max<int64_t>((y - 1) * window.stride() + span_of(window) - before - x, 0)};
}

bool Shapes::suits_window(const blob::Node& node, uint32_t axis) {
  const blob::Window& window = *node.windows()->Get(axis);
  const int64_t x = operand(node, 0)[axis + 1];
  const int64_t y = of(node.output())[axis + 1];
  const int64_t span = span_of(window);
  const int64_t before = sizes_[window.pad_before()];
  if (before < 0 || std::max({x, y, span, before, int64_t{window.stride()}}) > kLongestAxis) return false;
  const int64_t after = padding(node, axis).after;
  if (after > kLongestAxis) return false;
  // A strided one is split by the output's phases, each of which must have a place.
  if (node.kind() == blob::Kind::Deconv) return -after < window.stride() && y >= window.stride();
  if ((before + x + after - span) / window.stride() + 1 != y) return false;
  if (node.kind() == blob::Kind::Conv) return true;
  // A max pool reads the nearest pixel in place of padding, which must then belong to the same window.
  return before < span && after < span && (window.dilation() == 1 || before + after == 0);
}

}  // namespace ferrule::xnnpack
