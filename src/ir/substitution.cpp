#include "ir/substitution.h"

#include <algorithm>

#include "ir/ops.h"
#include "ir/ops/quantize.h"
#include "ir/ops/random.h"
#include "ir/ops/selection.h"

namespace ferrule::ir {
namespace {

void substitute_windows(std::vector<Window>& windows, Substitution& by) {
  for (Window& window : windows) {
    window.pad_before = by(window.pad_before);
    window.pad_after = by(window.pad_after);
    if (window.count) window.count = by(*window.count);
  }
}

void substitute(Reshape& op, Substitution& by) { op.shape = by(op.shape); }
void substitute(Broadcast& op, Substitution& by) { op.shape = by(op.shape); }
void substitute(Random& op, Substitution& by) { op.shape = by(op.shape); }
void substitute(Iota& op, Substitution& by) { op.count = by(op.count); }
void substitute(TopK& op, Substitution& by) { op.count = by(op.count); }
void substitute(Unpack& op, Substitution& by) { op.count = by(op.count); }
void substitute(Suppress& op, Substitution& by) { op.most = by(op.most); }
void substitute(Resize& op, Substitution& by) { op.extents = by(op.extents); }
void substitute(Sizes& op, Substitution& by) { op.elements = by(op.elements); }
void substitute(Conv& op, Substitution& by) { substitute_windows(op.windows, by); }
void substitute(Pool& op, Substitution& by) { substitute_windows(op.windows, by); }
void substitute(IntegerConv& op, Substitution& by) { substitute(op.conv, by); }

void substitute(Slice& op, Substitution& by) {
  op.start = by(op.start);
  op.count = by(op.count);
  op.step = by(op.step);
}

void substitute(Pad& op, Substitution& by) {
  op.before = by(op.before);
  op.after = by(op.after);
}

void substitute(Check& op, Substitution& by) {
  op.condition = by(op.condition);
  op.values = by(op.values);
}

/// Null if the operator is none of these.
template <class T, class... Others>
std::shared_ptr<const Op> substituted(const Node& node, Substitution& by) {
  if (const T* op = node.as<T>()) {
    auto copy = std::make_shared<T>(*op);
    substitute(*copy, by);
    return copy;
  }
  if constexpr (sizeof...(Others) > 0) return substituted<Others...>(node, by);
  return nullptr;
}

}  // namespace

void Substitution::set(int dimension, const Size& value) {
  values_[dimension] = value;
  atoms_.clear();
}

Shape Substitution::operator()(Shape shape) {
  for (Size& size : shape) size = (*this)(size);
  return shape;
}

std::shared_ptr<const Op> Substitution::operator()(const Node& node) {
  if (auto op = substituted<Reshape, Broadcast, Random, Iota, TopK, Unpack, Suppress, Resize, Sizes, Conv,
                            Pool, IntegerConv, Slice, Pad, Check>(node, *this))
    return op;
  if (!node.regions.empty() || node.op->has_effect() || !constant_extents(node.op->sizes()))
    unsupported("the sizes of {} cannot be replaced", node.op->name());
  return node.op;
}

Size Substitution::operator()(const Size& size) {
  Size sum = size.constant();
  for (const Term& term : size.terms()) {
    Size value = term.coefficient;
    for (const auto& factor : term.factors) {
      auto known = atoms_.find(factor->digest);
      if (known == atoms_.end()) known = atoms_.emplace(factor->digest, of_atom(*factor)).first;
      value = value * known->second;
    }
    sum = sum + value;
  }
  return sum;
}

Size Substitution::of_atom(const Atom& atom) {
  const Shape x = (*this)(atom.operands);
  switch (atom.kind) {
    case AtomKind::kDimension: {
      const auto found = values_.find(atom.dimension.id);
      return found != values_.end() ? found->second : Size(atom.dimension);
    }
    case AtomKind::kFloorDiv:
      return floor_div(x[0], x[1]);
    case AtomKind::kMin:
      return min(x[0], x[1]);
    case AtomKind::kMax:
      return max(x[0], x[1]);
    case AtomKind::kLess:
      return less(x[0], x[1]);
    case AtomKind::kEqual:
      return equal(x[0], x[1]);
    case AtomKind::kSelect:
      return select(x[0], x[1], x[2]);
    case AtomKind::kBroadcast:
      break;
  }
  Size extent = 1;
  for (const Size& member : x) extent = broadcast_extent(extent, member);
  return extent;
}

bool depends_on(const Size& size, const Size& dimension) {
  if (size.is_constant() || dimension.is_constant()) return false;
  std::vector<Dimension> dimensions;
  collect_dimensions(size, dimensions);
  return std::ranges::count(dimensions, dimension.as_dimension()->id, &Dimension::id) > 0;
}

bool depends_on(const Shape& shape, const Size& dimension) {
  return std::ranges::any_of(shape, [&](const Size& size) { return depends_on(size, dimension); });
}

}  // namespace ferrule::ir
