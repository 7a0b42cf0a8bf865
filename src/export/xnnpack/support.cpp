#include "export/xnnpack/support.h"

#include <algorithm>
#include <cmath>

#include "backends/xnnpack/compile/refusals.h"
#include "compile/compile_graph.h"
#include "passes/match.h"
#include "passes/rewriter.h"

namespace ferrule::xnnpack_export {

using namespace ir;
using xnn::AnyNode;

namespace {

bool is_fixed(const Shape& sizes) { return constant_extents(sizes).has_value(); }

bool can_hold(Value value) {
  const auto is_in_range = [](const Size& extent) { return extent.range().max <= INT32_MAX; };
  return !xnnpack::operand_refusal(value) && (value.rank() > 0 || value.constant() != nullptr) &&
         std::ranges::all_of(value.shape(), is_in_range);
}

bool takes_function(const Function& f) {
  return node_for(f.kind) || (f.kind != UnaryKind::kRound && !xnnpack::unary_refusal(f));
}

bool takes_windows(const Node& node, const std::vector<Window>& windows) {
  const auto has_fixed_padding = [](const Window& window) {
    return is_fixed({window.pad_before, window.pad_after}) &&
           std::max(window.pad_before.constant(), window.pad_after.constant()) <= INT32_MAX;
  };
  return !xnnpack::refusal_of(node) && std::ranges::all_of(windows, has_fixed_padding) &&
         (windows.size() == 2 ||
          (can_reshape_to(node.input(0).shape()) && can_reshape_to(node.output().shape())));
}

bool takes_pool(const Node& node, const Pool& op) {
  const auto skips_inputs = [](const Window& window) { return window.stride > window.size; };
  const Shape& x = node.input(0).shape();
  return takes_windows(node, op.windows) && std::ranges::none_of(op.windows, skips_inputs) &&
         (!op.round_up || (op.kind != PoolKind::kAverageWithPad && is_fixed({x.begin() + 2, x.end()})));
}

bool takes_product(const Node& node) {
  const int rank = node.output().rank();
  if (is_dense_layer(node)) return node.input(0).rank() == rank;
  const auto can_be_batch = [&](Value x) {
    return x.rank() == std::max(rank, 3) || can_reshape_to(x.shape());
  };
  return std::ranges::all_of(node.inputs, can_be_batch) && can_be_batch(node.output());
}

bool takes_mean(const Node& node, const Reduce& op) {
  if (op.kind != ReduceKind::kMean) return false;
  if (node.output().rank() == 4 && op.reduced.size() == 2) return true;
  return op.reduced.back() - op.reduced.front() + 1 == std::ssize(op.reduced) &&
         can_reshape_to(as_row_to_average(node.input(0).shape(), op.reduced)) &&
         can_reshape_to(node.output().shape());
}

bool takes_resize(const Node& node, const Resize& op) {
  const Shape& y = node.output().shape();
  return op.kind == ResizeKind::kLinear && !xnnpack::refusal_of(node) && y.size() == 4 &&
         op.resized.front() >= 2 && is_fixed({y[2], y[3], node.input(0).extent(2), node.input(0).extent(3)});
}

bool takes_operator(const Node& node) {
  if (const auto* op = node.as<Unary>()) return takes_function(op->function);
  if (const auto* op = node.as<Conv>()) return takes_windows(node, op->windows);
  if (const auto* op = node.as<Pool>()) return takes_pool(node, *op);
  if (const auto* op = node.as<Reduce>()) return takes_mean(node, *op);
  if (const auto* op = node.as<Resize>()) return takes_resize(node, *op);
  if (const auto* op = node.as<Pad>()) return !xnnpack::refusal_of(node) && is_fixed(op->sizes());
  if (const auto* op = node.as<Slice>()) return is_fixed(op->sizes()) && op->step == 1;
  if (node.as<MatMul>() != nullptr) return takes_product(node);
  if (node.as<Reshape>() != nullptr) return can_reshape_to(node.output().shape());
  if (node.as<Concat>() != nullptr || node.as<Transpose>() != nullptr) return true;
  return (node.as<Binary>() != nullptr || node.as<Softmax>() != nullptr) && !xnnpack::refusal_of(node);
}

Value hard_sigmoid(Value x, const Function& f) {
  return unary(x * f.alpha + f.beta, UnaryKind::kClamp, 0, 1);
}

Value expanded_function(Value x, const Function& f) {
  switch (f.kind) {
    case UnaryKind::kRelu:
      return unary(x, UnaryKind::kClamp, 0, INFINITY);
    case UnaryKind::kReciprocal:
      return 1 / x;
    case UnaryKind::kSilu:
      return x * unary(x, UnaryKind::kSigmoid);
    case UnaryKind::kHardSigmoid:
      return hard_sigmoid(x, f);
    case UnaryKind::kHardSwish:
      return xnnpack::is_usual_hard_swish(f) ? Value() : x * hard_sigmoid(x, f);
    default:
      return {};
  }
}

/// XNNPACK would make this clamp itself, and BlobWriter::clamped() must see them all.
Value expanded_bound(const Node& node) {
  for (const BinaryKind kind : {BinaryKind::kMin, BinaryKind::kMax}) {
    for (const auto& [x, bound] : passes::operands_of(node.output(), kind)) {
      const std::optional<double> number = uniform_value(bound);
      if (!number || product(bound.shape()) != 1 || x.shape() != node.output().shape()) continue;
      const auto value = static_cast<float>(*number);
      return kind == BinaryKind::kMin ? unary(x, UnaryKind::kClamp, -INFINITY, value)
                                      : unary(x, UnaryKind::kClamp, value, INFINITY);
    }
  }
  return {};
}

}  // namespace

bool is_supported(const Node& node) {
  const auto holds_all = [](const Values& values) {
    return std::ranges::all_of(values, [](Value value) { return !value || can_hold(value); });
  };
  return takes_operator(node) && holds_all(node.inputs) && holds_all(node.outputs);
}

void expand_functions(Graph& subgraph) {
  passes::rewrite(subgraph, evaluate_constants, [](passes::Rewriter& /*rewriter*/, const Node& node) {
    const Value x = node.input(0);
    if (const auto* op = node.as<Unary>()) return expanded_function(x, op->function);
    const auto* op = node.as<Binary>();
    if (op != nullptr && op->kind == BinaryKind::kPow) return x * x;
    if (op != nullptr && op->kind == BinaryKind::kPRelu)
      return unary(x, UnaryKind::kClamp, -INFINITY, 0) * node.input(1) +
             unary(x, UnaryKind::kClamp, 0, INFINITY);
    return op != nullptr ? expanded_bound(node) : Value();
  });
}

std::optional<AnyNode> node_for(UnaryKind kind) {
  // Its sines and cosines lose digits on large angles, so they stay with the portable kernels.
  static const std::map<UnaryKind, AnyNode> nodes = {
      {UnaryKind::kAbs, AnyNode::Abs},         {UnaryKind::kNeg, AnyNode::Negate},
      {UnaryKind::kFloor, AnyNode::Floor},     {UnaryKind::kCeil, AnyNode::Ceiling},
      {UnaryKind::kSqrt, AnyNode::SquareRoot}, {UnaryKind::kExp, AnyNode::Exp},
      {UnaryKind::kLog, AnyNode::Log},         {UnaryKind::kTanh, AnyNode::Tanh},
      {UnaryKind::kSigmoid, AnyNode::Sigmoid}, {UnaryKind::kGelu, AnyNode::Gelu}};
  return nodes.contains(kind) ? std::optional(nodes.at(kind)) : std::nullopt;
}

std::optional<AnyNode> node_for(BinaryKind kind) {
  static const std::map<BinaryKind, AnyNode> nodes = {
      {BinaryKind::kAdd, AnyNode::Add},      {BinaryKind::kSub, AnyNode::Subtract},
      {BinaryKind::kMul, AnyNode::Multiply}, {BinaryKind::kDiv, AnyNode::Divide},
      {BinaryKind::kMin, AnyNode::Minimum},  {BinaryKind::kMax, AnyNode::Maximum}};
  return nodes.contains(kind) ? std::optional(nodes.at(kind)) : std::nullopt;
}

bool is_dense_layer(const Node& product) { return !xnnpack::dense_refusal(product); }

bool only_renames(const Node& slice) {
  const Slice& op = *slice.as<Slice>();
  return !op.count.is_constant() || op.count == slice.input(0).extent(op.axis);
}

Shape as_image(const Shape& shape) {
  return {shape[0], shape.size() == 4 ? shape[2] : 1, shape.back(), shape[1]};
}

Shape as_row_to_average(const Shape& shape, const std::vector<int>& reduced) {
  const auto first = shape.begin() + reduced.front();
  const auto end = shape.begin() + reduced.back() + 1;
  return {product({shape.begin(), first}), 1, product({first, end}), product({end, shape.end()})};
}

}  // namespace ferrule::xnnpack_export
