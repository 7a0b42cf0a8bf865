// Where 8-bit codes are dequantised and quantised again, and only clipped on the way, they can stay codes.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/cpu/compile/cpu_backend.h"
#include "backends/cpu/compile/product.h"
#include "ir/ops/quantize.h"
#include "passes/rewriter.h"

namespace ferrule::cpu {

using namespace ir;

namespace {

constexpr int64_t kCodeCount = 256;

struct UniformScaling {
  float step, zero;
};

/// Of a Quantize or a Dequantize node.
std::optional<UniformScaling> uniform_scaling(const Node& node) {
  const std::optional<double> step = uniform_value(node.input(1));
  const std::optional<double> zero = node.input(2) ? uniform_value(node.input(2)) : 0.0;
  if (!step || !zero || node.input(1).dtype() != DType::kFloat32) return std::nullopt;
  return UniformScaling{static_cast<float>(*step), static_cast<float>(*zero)};
}

/// A value as an elementwise function of some codes.
struct Tabulated {
  Value codes;
  /// Its result for each code, from the least up.
  Value table;
  /// Nothing else uses a value between the two.
  bool is_private;
};

std::optional<Tabulated> tabulate(passes::Rewriter& rewriter, Value y, int steps_left = 4) {
  const Node* node = y.node();
  if (node == nullptr || y.dtype() != DType::kFloat32 || steps_left < 0) return std::nullopt;
  Builder& builder = rewriter.builder();
  if (node->as<Dequantize>() != nullptr) {
    const Value codes = node->input(0);
    const std::optional<UniformScaling> by = uniform_scaling(*node);
    if (!by || size_of(codes.dtype()) != 1) return std::nullopt;
    std::vector<double> reals(kCodeCount);
    std::iota(reals.begin(), reals.end(), integer_range(codes.dtype(), 8).min);
    for (double& each : reals) each = (static_cast<float>(each) - by->zero) * by->step;
    return Tabulated{codes, builder.constant(Tensor::from_reals(reals, {kCodeCount})),
                     rewriter.has_one_use(y)};
  }
  const bool takes_number =
      node->as<Binary>() != nullptr && node->input(1).rank() == 0 && node->input(1).constant() != nullptr;
  if (node->as<Unary>() == nullptr && !takes_number) return std::nullopt;
  std::optional<Tabulated> found = tabulate(rewriter, node->input(0), steps_left - 1);
  if (!found) return std::nullopt;
  Values inputs = node->inputs;
  inputs[0] = found->table;
  return Tabulated{found->codes, builder.add(node->op, inputs)[0],
                   found->is_private && rewriter.has_one_use(y)};
}

/// `codes` within `bounds`, if the product that makes them can see to it.
Value bounded_in_product(passes::Rewriter& rewriter, Value codes, Range bounds) {
  std::optional<ProductCall> call = as_product(codes.node());
  if (!call || !call->op.narrow) return {};
  Function& activation = call->op.activation;
  const auto bounded = [&, zero = call->op.narrow->y_zero](float x) {
    return std::clamp(x, static_cast<float>(bounds.min - zero), static_cast<float>(bounds.max - zero));
  };
  const bool clamps = activation.kind == UnaryKind::kClamp;
  const float low = clamps ? activation.alpha : activation.kind == UnaryKind::kRelu ? 0 : -INFINITY;
  activation = {UnaryKind::kClamp, bounded(low), bounded(clamps ? activation.beta : INFINITY)};
  rewriter.builder().set_origin(codes.node()->origin);
  return call->add_to(rewriter.builder());
}

Value keep_codes(passes::Rewriter& rewriter, const Node& node) {
  const auto* op = node.as<Quantize>();
  if (op == nullptr || op->bits != 8 || size_of(op->dtype) != 1) return {};
  const std::optional<UniformScaling> by = uniform_scaling(node);
  const std::optional<Tabulated> found = by ? tabulate(rewriter, node.input(0)) : std::nullopt;
  if (!by || !found || found->codes.dtype() != op->dtype || found->table.constant() == nullptr) return {};

  const Range all = integer_range(op->dtype, op->bits);
  std::vector<int64_t> results;
  for (const double real : found->table.constant()->reals()) {
    const float code = std::nearbyint(static_cast<float>(real) / by->step) + by->zero;
    if (std::isnan(code)) return {};
    results.push_back(std::lrint(std::clamp(code, static_cast<float>(all.min), static_cast<float>(all.max))));
  }
  const Range bounds{results.front(), results.back()};
  if (bounds.min > bounds.max) return {};
  for (int64_t code = all.min; code <= all.max; ++code) {
    if (results[static_cast<size_t>(code - all.min)] != std::clamp(code, bounds.min, bounds.max)) return {};
  }
  if (bounds.min == all.min && bounds.max == all.max) return found->codes;
  if (!found->is_private) return {};
  return passes::through_transposes(rewriter, found->codes,
                                    [&](Value codes) { return bounded_in_product(rewriter, codes, bounds); });
}

}  // namespace

void fold_code_bounds(Graph& graph, const Evaluator& evaluator) {
  passes::rewrite(graph, evaluator, keep_codes);
}

}  // namespace ferrule::cpu
