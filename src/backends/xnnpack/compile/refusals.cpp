#include "backends/xnnpack/compile/refusals.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace ferrule::xnnpack {

using namespace ir;

namespace {

constexpr int64_t kLargestRepeat = 64;
constexpr int64_t kLargestExpandedConstant = 1 << 16;

bool is_constant(Value value) { return value.constant() != nullptr; }

Refusal binary_refusal(const Node& node, const Binary& op) {
  if (node_for(op.kind) || op.kind == BinaryKind::kPRelu) return {};
  if (op.kind != BinaryKind::kPow) return "XNNPACK has no " + op.attributes();
  if (uniform_value(node.input(1)) == 2.0 && node.input(0).shape() == node.output().shape()) return {};
  return "XNNPACK has no power but the square";
}

Refusal window_refusal(const Node& node, const std::vector<Window>& windows, bool transposed) {
  if (windows.size() > 2) return "XNNPACK's windows have at most 2 axes";
  int axis = 2;
  for (const Window& window : windows) {
    // Output padding is negative padding after, of which XNNPACK takes less than a stride.
    if (!is_nonnegative(window.pad_before) ||
        !is_nonnegative(window.pad_after + (transposed ? window.stride - 1 : 0)))
      return "its padding may be negative, or its output padding a whole stride";
    const Size room = node.input(0).extent(axis++) + window.pad_before + window.pad_after - window.span();
    if (window.count && (transposed || *window.count != floor_div(room, window.stride) + 1))
      return "it is streamed, and computes only part of its output in a call";
  }
  return {};
}

Refusal conv_refusal(const Node& node, const Conv& op) {
  if (!is_constant(node.input(1)) || (node.input(2) && !is_constant(node.input(2))))
    return "XNNPACK needs constant float32 weights and bias";
  return window_refusal(node, op.windows, op.transposed);
}

Refusal pool_refusal(const Node& node, const Pool& op) {
  if (std::ranges::all_of(op.windows, [](const Window& window) { return window.size == 1; }))
    return "XNNPACK has no pool of one element";
  const auto is_dilated = [](const Window& window) { return window.dilation > 1 && window.size > 1; };
  const auto is_padded = [](const Window& window) { return window.pad_before != 0 || window.pad_after != 0; };
  if (std::ranges::any_of(op.windows, is_dilated) &&
      (op.kind != PoolKind::kMax || op.round_up || std::ranges::any_of(op.windows, is_padded)))
    return "XNNPACK dilates only a max pool with no padding and no ceil mode";
  for (const Window& window : op.windows) {
    if (op.kind != PoolKind::kAverageWithPad &&
        max(window.pad_before, window.pad_after).range().min >= window.span())
      return "a window lies wholly in the padding";
  }
  return window_refusal(node, op.windows, false);
}

/// Whether each scale is exactly the new extent over the old, which is the only one that XNNPACK knows.
bool has_plain_scales(const Node& node, const Resize& op) {
  if (!node.input(1)) return true;
  if (!is_constant(node.input(1))) return false;
  constexpr int64_t kFinestFraction = 256;
  const std::vector<double> scales = node.input(1).constant()->reals();
  for (size_t i = 0; i < scales.size(); ++i) {
    const double steps = scales[i] * kFinestFraction;
    if (!(steps > 0 && steps < 1e9) || steps != std::floor(steps) ||
        node.input(0).extent(op.resized[i]) * static_cast<int64_t>(steps) != op.extents[i] * kFinestFraction)
      return false;
  }
  return true;
}

bool repeats_pixels(const Node& node, const Resize& op) {
  const bool is_centred =
      op.coordinates == Coordinates::kHalfPixel || op.coordinates == Coordinates::kPytorchHalfPixel;
  const bool rounds_to_nearest = op.rounding == Rounding::kHalfDown || op.rounding == Rounding::kHalfUp;
  if (is_centred ? !rounds_to_nearest
                 : op.coordinates != Coordinates::kAsymmetric || op.rounding != Rounding::kFloor)
    return false;
  for (size_t i = 0; i < op.resized.size(); ++i) {
    const std::optional<Size> times = divide_exactly(op.extents[i], node.input(0).extent(op.resized[i]));
    if (!times || !times->is_constant() || times->constant() > kLargestRepeat) return false;
  }
  return true;
}

Refusal resize_refusal(const Node& node, const Resize& op) {
  if (op.resized.size() > 2) return "XNNPACK resizes at most 2 axes";
  if (!has_plain_scales(node, op))
    return "its scales may not be the ratios of its sizes: give Resize sizes instead";
  if (op.kind == ResizeKind::kNearest) {
    if (repeats_pixels(node, op)) return {};
    return "a nearest resize is taken only where it repeats each pixel a fixed number of times";
  }
  if (op.kind != ResizeKind::kLinear || op.antialias) return "XNNPACK has no cubic or antialiased resize";
  const std::optional<blob::Kind> kind = bilinear_node_for(node);
  if (!kind) return "XNNPACK's coordinate modes are half_pixel, align_corners and asymmetric";
  for (size_t i = 0; i < op.resized.size(); ++i) {
    const auto extents = constant_extents({node.input(0).extent(op.resized[i]), op.extents[i]});
    if (extents && !resizes_closely(*kind, extents->front(), extents->back()))
      return fmt::format("XNNPACK rounds its coordinates differently, which shows past {} pixels",
                         kLongestInexactResize);
  }
  return {};
}

Refusal pad_refusal(const Node& node, const Pad& op) {
  if (op.kind != PadKind::kConstant || (node.input(1) && !is_constant(node.input(1))))
    return "XNNPACK pads only with a constant";
  return {};
}

Refusal operator_refusal(const Node& node) {
  if (const auto* op = node.as<Unary>()) return unary_refusal(op->function);
  if (const auto* op = node.as<Binary>()) return binary_refusal(node, *op);
  if (const auto* op = node.as<Conv>()) return conv_refusal(node, *op);
  if (const auto* op = node.as<Pool>()) return pool_refusal(node, *op);
  if (const auto* op = node.as<Resize>()) return resize_refusal(node, *op);
  if (const auto* op = node.as<Pad>()) return pad_refusal(node, *op);
  if (const auto* op = node.as<Reduce>())
    return op->kind == ReduceKind::kMean ? Refusal() : "XNNPACK's only reduction is the mean";
  if (const auto* op = node.as<Softmax>()) return op->log ? "XNNPACK has no log softmax" : Refusal();
  if (node.as<MatMul>() != nullptr) return dense_refusal(node);
  if (node.as<Reshape>() != nullptr || node.as<Transpose>() != nullptr) return {};
  return fmt::format("XNNPACK has no {}", node.op->name());
}

}  // namespace

Refusal operand_refusal(Value value) {
  if (value.dtype() != DType::kFloat32)
    return fmt::format("it works on {}, and the backend only on float32", name_of(value.dtype()));
  if (value.shape().size() > kMaxAxes) return fmt::format("a tensor has over {} axes", kMaxAxes);
  if (product(value.shape()) == 0) return "a tensor is always empty";
  if (!is_constant(value)) return {};
  const Tensor& constant = *value.constant();
  if (constant.count() > std::max(kLargestExpandedConstant, constant.compact().count()))
    return "a broadcast constant would have to be stored in full";
  if (!holds_only(value, [](float x) { return std::isfinite(x); }))
    return "a constant holds NaN or infinity, and XNNPACK does not keep NaN";
  return {};
}

Refusal unary_refusal(const Function& f) {
  switch (f.kind) {
    case UnaryKind::kIdentity:
    case UnaryKind::kRelu:
    case UnaryKind::kSqrt:
    case UnaryKind::kReciprocal:
    case UnaryKind::kSilu:
      return {};
    case UnaryKind::kClamp:
      if (f.alpha < INFINITY && f.beta > -INFINITY) return {};
      return "its bounds leave no finite number";
    case UnaryKind::kElu:
      if (f.alpha > 0 && std::isnormal(f.alpha)) return {};
      return "XNNPACK's Elu needs an alpha above 0";
    case UnaryKind::kLeakyRelu:
    case UnaryKind::kHardSigmoid:
    case UnaryKind::kHardSwish:
      if (std::isfinite(f.alpha) && std::isfinite(f.beta)) return {};
      return "a parameter is NaN or infinity";
    default:
      if (node_for(f.kind)) return {};
      return "XNNPACK has no " + f.to_string();
  }
}

Refusal dense_refusal(const Node& node) {
  const Value weights = node.input(1);
  if (!is_constant(weights)) return "XNNPACK multiplies only by a constant float32 matrix on the right";
  if (product(weights.shape()) != weights.extent(-2) * weights.extent(-1))
    return "XNNPACK has no batch of matrices";
  return {};
}

bool is_usual_hard_swish(const Function& f) { return std::abs(6 * f.alpha - 1) < 1e-6F && f.beta == 0.5F; }

Refusal refusal_of(const Node& node) {
  if (Refusal refusal = operator_refusal(node)) return refusal;
  for (const Values* values : {&node.inputs, &node.outputs}) {
    for (const Value value : *values) {
      if (Refusal refusal = value ? operand_refusal(value) : Refusal()) return refusal;
    }
  }
  return {};
}

std::optional<blob::Kind> node_for(UnaryKind kind) {
  constexpr std::pair<UnaryKind, blob::Kind> kNodes[] = {{UnaryKind::kAbs, blob::Kind::Abs},
                                                         {UnaryKind::kNeg, blob::Kind::Neg},
                                                         {UnaryKind::kFloor, blob::Kind::Floor},
                                                         {UnaryKind::kCeil, blob::Kind::Ceil},
                                                         {UnaryKind::kRound, blob::Kind::Round},
                                                         {UnaryKind::kSigmoid, blob::Kind::Sigmoid},
                                                         {UnaryKind::kLeakyRelu, blob::Kind::LeakyRelu},
                                                         {UnaryKind::kElu, blob::Kind::Elu}};
  for (const auto& [function, node] : kNodes) {
    if (function == kind) return node;
  }
  return {};
}

std::optional<blob::Kind> node_for(BinaryKind kind) {
  constexpr std::pair<BinaryKind, blob::Kind> kNodes[] = {
      {BinaryKind::kAdd, blob::Kind::Add}, {BinaryKind::kSub, blob::Kind::Sub},
      {BinaryKind::kMul, blob::Kind::Mul}, {BinaryKind::kDiv, blob::Kind::Div},
      {BinaryKind::kMin, blob::Kind::Min}, {BinaryKind::kMax, blob::Kind::Max}};
  const auto* found = std::ranges::find(kNodes, kind, &std::pair<BinaryKind, blob::Kind>::first);
  return found != std::end(kNodes) ? std::optional(found->second) : std::nullopt;
}

std::optional<blob::Kind> bilinear_node_for(const Node& resize) {
  const Resize& op = *resize.as<Resize>();
  switch (op.coordinates) {
    case Coordinates::kAlignCorners:
      return blob::Kind::ResizeAlignCorners;
    case Coordinates::kAsymmetric:
      return blob::Kind::ResizeAsymmetric;
    case Coordinates::kPytorchHalfPixel:
      // It differs from half_pixel only in shrinking an axis to 1.
      for (size_t i = 0; i < op.resized.size(); ++i) {
        if (op.extents[i].range().min < 2 &&
            !is_nonnegative(op.extents[i] - resize.input(0).extent(op.resized[i])))
          return {};
      }
      [[fallthrough]];
    case Coordinates::kHalfPixel:
    case Coordinates::kHalfPixelSymmetric:
      return blob::Kind::ResizeHalfPixel;
    default:
      return {};
  }
}

bool holds_only(Value value, bool (*passes)(float)) {
  if (!is_constant(value) || value.dtype() != DType::kFloat32) return false;
  const Tensor stored = value.constant()->compact().dense();
  for (int64_t i = 0, count = stored.count(); i < count; ++i) {
    float element = 0;
    std::memcpy(&element, stored.data() + i * int64_t{sizeof(float)}, sizeof(float));
    if (!passes(element)) return false;
  }
  return true;
}

}  // namespace ferrule::xnnpack
