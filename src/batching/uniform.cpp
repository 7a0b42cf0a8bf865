#include "batching/uniform.h"

#include <algorithm>

#include "batching/indices.h"
#include "ir/queries.h"

namespace ferrule::batching {

using namespace ir;

namespace {

Value behind_broadcasts(Value x) {
  while (x.made_by<Broadcast>() != nullptr) x = x.node()->input(0);
  return x;
}

/// Of a value that has a filling. A double would round a large integer.
Value first_element(Value x) {
  x = behind_broadcasts(x);
  for (int axis = 0; axis < x.rank(); ++axis) x = slice(x, axis, 0, 1);
  return reshape(x, {});
}

bool is_within(Value index, const Size& extent) {
  Substitution unchanged;
  const std::optional<Size> largest = largest_index(index, unchanged);
  return largest && is_nonnegative(extent - 1 - *largest);
}

/// For `indices` into the axes of a node's data from `first` on.
Value fold_indexing(const Node& node, int first, const Values& indices) {
  const Value data = node.input(0);
  const int indexed = static_cast<int>(indices.size());
  const int rank = node.output().rank() - (data.rank() - indexed);
  Shape in_place = node.output().shape();
  std::fill_n(in_place.begin() + first, rank, 1);
  bool keeps_order = true;
  int last = -1;
  for (int i = 0; i < indexed; ++i) {
    const Value index = indices[static_cast<size_t>(i)];
    const Size& extent = data.extent(first + i);
    if (!is_within(index, extent)) return {};
    if (extent == 1) continue;
    const int axis = counting_axis(index);
    const int place = first + rank - index.rank() + axis;
    keeps_order = keeps_order && axis >= 0 && index.extent(axis) == extent && place > last;
    if (keeps_order) in_place[static_cast<size_t>(last = place)] = extent;
  }
  if (filling_of(data)) return first_element(data);
  return keeps_order ? reshape(data, in_place) : Value();
}

Value without_neutral(const Binary& op, Value x, std::optional<double> other) {
  const bool is_bool = x.dtype() == DType::kBool;
  const bool adds = op.kind == BinaryKind::kOr || (op.kind == BinaryKind::kAdd && !is_float(x.dtype()));
  const bool multiplies = op.kind == BinaryKind::kMul || (op.kind == BinaryKind::kAnd && is_bool);
  return (adds && other == 0.0) || (multiplies && other == 1.0) ? x : Value();
}

/// Some masks begin as position >= 0.
Value fold_sign_test(const Node& node, CompareKind kind) {
  const bool is_at_least = kind == CompareKind::kLessEqual;
  Substitution unchanged;
  if (kind == CompareKind::kEqual || filling_of(node.input(is_at_least ? 0 : 1)) != 0.0 ||
      !largest_index(node.input(is_at_least ? 1 : 0), unchanged))
    return {};
  return node.output().builder().scalar(is_at_least ? 1 : 0, DType::kBool);
}

Value fold_elementwise(const Node& node) {
  if (std::ranges::all_of(node.inputs, [](Value input) { return filling_of(input).has_value(); })) {
    Values scalars;
    for (const Value input : node.inputs) scalars.push_back(first_element(input));
    return node.output().builder().add(node.op, scalars)[0];
  }
  if (const auto* binary = node.as<Binary>()) {
    const Value left = without_neutral(*binary, node.input(0), filling_of(node.input(1)));
    return left ? left : without_neutral(*binary, node.input(1), filling_of(node.input(0)));
  }
  if (const auto* compare = node.as<Compare>()) return fold_sign_test(node, compare->kind);
  const std::optional<double> condition =
      node.as<Select>() != nullptr ? filling_of(node.input(0)) : std::nullopt;
  return condition ? node.input(*condition != 0 ? 1 : 2) : Value();
}

/// A value that broadcasts to the node's output.
Value fold_to_smaller(const Node& node) {
  if (is_elementwise(node)) return fold_elementwise(node);
  if (const auto* gather = node.as<Gather>()) return fold_indexing(node, gather->axis, {node.input(1)});
  if (node.as<Index>() != nullptr)
    return fold_indexing(node, 0, {node.inputs.begin() + 1, node.inputs.end()});
  if (const auto* op = node.as<Attention>(); op != nullptr && filling_of(node.input(3)) == 0.0)
    return attention(node.input(0), node.input(1), node.input(2), {}, op->scale, op->zeroes_nan,
                     op->only_hidden);
  const auto* reduce = node.as<Reduce>();
  const bool picks = reduce != nullptr ? reduce->kind == ReduceKind::kMax || reduce->kind == ReduceKind::kMin
                                       : node.inputs.size() == 1 && node.op->only_moves(0);
  return picks && filling_of(node.input(0)) ? first_element(node.input(0)) : Value();
}

}  // namespace

std::optional<double> filling_of(Value x) { return x ? uniform_value(behind_broadcasts(x)) : std::nullopt; }

Value fold_uniform(passes::Rewriter& /*rewriter*/, const Node& node) {
  const Value smaller = fold_to_smaller(node);
  return smaller ? broadcast(smaller, node.output().shape()) : Value();
}

}  // namespace ferrule::batching
