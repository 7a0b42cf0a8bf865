#include "backends/cpu/compile/cpu_backend.h"
#include "backends/cpu/compile/product.h"
#include "passes/match.h"
#include "passes/rewriter.h"

namespace ferrule::cpu {

using namespace ir;

namespace {

/// A product that may take in the operator that uses it.
struct Candidate : ProductCall {
  bool take(Product::Input place, Value operand) {
    if (!operand || inputs[place]) return false;
    inputs[place] = operand;
    return true;
  }

  bool take(const Node& user, Value y, Value other) {
    if (const auto* unary = user.as<Unary>()) {
      if (is_activated()) return false;
      op.activation = unary->function;
      return true;
    }
    const Value vector = passes::vector_along(other, y, op.channel_axis());
    if (user.as<Binary>()->kind == BinaryKind::kPRelu)
      return !is_activated() && take(Product::kSlope, vector);
    if (!is_activated() && take(Product::kBias, vector)) return true;
    return other.type() == y.type() &&
           take(is_activated() || inputs[Product::kBefore] ? Product::kAfter : Product::kBefore, other);
  }
};

std::optional<Candidate> candidate(const passes::Rewriter& rewriter, Value y) {
  if (y.dtype() != DType::kFloat32 || !rewriter.has_one_use(y)) return std::nullopt;
  const std::optional<ProductCall> call = as_product(y.node());
  return call ? std::optional(Candidate{*call}) : std::nullopt;
}

/// `operand`, which broadcasts against the result of `view`, as it would against its input. Absent if there
/// is no such value, or if it might take a copy.
Value before_view(const Node& view, Value operand) {
  const Value x = view.input(0);
  const Value y = view.output();
  if (const auto* turn = view.as<Transpose>()) {
    if (operand.constant() == nullptr) return {};
    Shape shape(static_cast<size_t>(y.rank() - operand.rank()), 1);
    shape.insert(shape.end(), operand.shape().begin(), operand.shape().end());
    return transpose(reshape(operand, shape), inverse(turn->order));
  }
  const auto inner_count = [](Value value, int axis) {
    return product({value.shape().begin() + axis + 1, value.shape().end()});
  };
  for (int axis = y.rank() - 1; axis >= 0; --axis) {
    const Value vector = passes::vector_along(operand, y, axis);
    for (int same = x.rank() - 1; vector && same >= 0; --same) {
      if (x.extent(same) != y.extent(axis) || inner_count(x, same) != inner_count(y, axis)) continue;
      Shape shape(static_cast<size_t>(x.rank() - same), 1);
      shape[0] = x.extent(same);
      return reshape(vector, shape);
    }
  }
  return operand.type() == y.type() ? reshape(operand, x.shape()) : Value();
}

/// `user` of y and `other`, done inside the product that y is, or is a view of.
Value fused(passes::Rewriter& rewriter, const Node& user, Value y, Value other, int most_views) {
  if (std::optional<Candidate> found = candidate(rewriter, y)) {
    if (!found->take(user, y, other)) return {};
    rewriter.builder().set_origin(y.node()->origin);
    return found->add_to(rewriter.builder());
  }
  const bool is_view = y.made_by<Reshape>() != nullptr || y.made_by<Transpose>() != nullptr;
  if (!is_view || most_views == 0 || !rewriter.has_one_use(y)) return {};
  const Node& view = *y.node();
  const Value moved = other ? before_view(view, other) : other;
  const Value inner = other && !moved ? Value() : fused(rewriter, user, view.input(0), moved, most_views - 1);
  return inner ? rewriter.builder().add(view.op, {inner})[0] : Value();
}

Value fuse(passes::Rewriter& rewriter, const Node& node) {
  std::vector<passes::Pair> pairs;
  if (node.as<Unary>() != nullptr) pairs = {{node.input(0), Value()}};
  if (const auto* binary = node.as<Binary>();
      binary != nullptr && (binary->kind == BinaryKind::kAdd || binary->kind == BinaryKind::kPRelu)) {
    pairs = passes::operands_of(node.output(), binary->kind);
  }
  for (const auto& [y, other] : pairs) {
    constexpr int kMostViews = 4;
    if (y.type() != node.output().type()) continue;
    if (const Value better = fused(rewriter, node, y, other, kMostViews)) return better;
  }
  return {};
}

}  // namespace

void fuse_epilogues(Graph& graph, const Evaluator& evaluator) { passes::rewrite(graph, evaluator, fuse); }

}  // namespace ferrule::cpu
