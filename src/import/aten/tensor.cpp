#include "import/aten/tensor.h"

#include <algorithm>

#include "base/limits.h"
#include "ir/ops/indexing.h"

namespace ferrule::aten {
namespace {

/// Reading or writing goes through each view of a view.
constexpr int kDeepestView = 2000;

using ViewSteps = std::span<const ir::Node* const>;

/// The reshapes, transposes and slices that a view is made of, in order. Nothing if it takes more.
std::optional<std::vector<const ir::Node*>> steps_of(Value base, const Tensor::View& view) {
  // On a value of its own nothing folds, and the region keeps these nodes out of the graph.
  const Value probe = base.builder().graph().new_value(base.type(), nullptr);
  Value x = base.builder().region({probe}, [&] { return Values{view(probe)}; }).results[0];
  std::vector<const ir::Node*> steps;
  for (; !x.is(probe); x = x.node()->input(0)) {
    if (x.made_by<ir::Reshape>() == nullptr && x.made_by<ir::Transpose>() == nullptr &&
        x.made_by<ir::Slice>() == nullptr)
      return std::nullopt;
    steps.push_back(x.node());
  }
  std::ranges::reverse(steps);
  return steps;
}

Value before_transposing(Value x) { return x.made_by<ir::Transpose>() != nullptr ? x.node()->input(0) : x; }

/// A part of a tensor that is a slice along each axis, seen in any order of axes. However many steps lead to
/// it, one scatter writes it, which a state can take as a patch.
class Box {
 public:
  explicit Box(Value base)
      : base_(base),
        counts_(base.shape()),
        starts_(counts_.size(), 0),
        steps_(counts_.size(), 1),
        axes_(ir::row_major(counts_.size())) {}

  /// False, with nothing changed, if what the step gives is no box.
  bool follow(const ir::Node& step) {
    if (const auto* turn = step.as<ir::Transpose>()) {
      axes_ = ir::permuted(axes_, turn->order);
      return true;
    }
    const auto* cut = step.as<ir::Slice>();
    if (cut == nullptr) return follow_unit_axes(step.input(0).shape(), step.output().shape());
    if (axes_[static_cast<size_t>(cut->axis)] == kNewAxis) return false;
    const auto axis = static_cast<size_t>(axes_[static_cast<size_t>(cut->axis)]);
    starts_[axis] = starts_[axis] + cut->start * steps_[axis];
    steps_[axis] = steps_[axis] * cut->step;
    counts_[axis] = cut->count;
    return true;
  }

  /// The base with `part` in the box, where it held `old`.
  Value filled_with(Value part, Value old) const {
    // A scatter into the box is one into the base.
    const auto* turn = part.made_by<ir::Transpose>();
    const Value changed = before_transposing(part);
    const ir::Order order = turn != nullptr ? ir::inverse(turn->order) : ir::row_major(axes_.size());
    if (const auto* inner = changed.made_by<ir::Scatter>();
        inner != nullptr && transpose(old, order).is(changed.node()->input(0))) {
      const Values indices(changed.node()->inputs.begin() + 2, changed.node()->inputs.end());
      const std::vector<int> axes = ir::permuted(axes_, order);
      const Value updates = changed.node()->input(1);
      const bool has_room =
          static_cast<size_t>(updates.rank()) + 2 * counts_.size() <= kMaxRank + indices.size();
      if (has_room && std::all_of(axes.begin(), axes.begin() + std::ssize(indices),
                                  [&](int axis) { return axis != kNewAxis && is_whole(axis); }))
        return scattered(updates, axes, indices, inner->kind);
    }
    return scattered(part, axes_, {}, ScatterKind::kReplace);
  }

 private:
  static constexpr int kNewAxis = -1;

  bool is_whole(int axis) const {
    const auto at = static_cast<size_t>(axis);
    return starts_[at] == 0 && steps_[at] == 1 && counts_[at] == base_.extent(axis);
  }

  /// As a scatter into the box, seen with the base's `axes` in that order.
  Value scattered(Value updates, const std::vector<int>& axes, Values indices, ScatterKind kind) const {
    const auto indexed = static_cast<int>(indices.size());
    const int picked = updates.rank() - (static_cast<int>(axes.size()) - indexed);
    ir::Order order(axes.begin(), axes.begin() + indexed);
    for (int axis = 0; axis < base_.rank(); ++axis) {
      if (std::ranges::count(order, axis) == 0) order.push_back(axis);
    }
    const auto whole = std::stable_partition(order.begin() + indexed, order.end(),
                                             [&](int axis) { return !is_whole(axis); });
    const auto sliced = static_cast<int>(whole - order.begin()) - indexed;

    ir::Order as_in_base = ir::row_major(updates.shape().size());
    std::ranges::stable_sort(as_in_base.begin() + picked, as_in_base.end(), {}, [&](int axis) {
      const int place = axis - picked + indexed;
      return std::ranges::find(order, axes[static_cast<size_t>(place)]);
    });
    const Shape counts = ir::permuted(counts_, {order.begin() + indexed, order.end()});
    updates = reshape(transpose(updates, as_in_base), join(extents(updates, 0, picked), counts));
    if (indexed + sliced == 0) return updates;

    ir::Builder& builder = base_.builder();
    for (Value& index : indices)
      index = with_trailing_axes(cast(index, DType::kInt64), index.rank() + sliced);
    for (int i = 0; i < sliced; ++i) {
      const auto axis = static_cast<size_t>(order[indices.size()]);
      const Value along = positions(builder, counts_[axis], i, sliced);
      const Value spaced = steps_[axis] == 1 ? along : along * size_scalar(builder, steps_[axis]);
      indices.push_back(starts_[axis] == 0 ? spaced : spaced + size_scalar(builder, starts_[axis]));
    }
    return transpose(scatter(transpose(base_, order), updates, indices, kind), ir::inverse(order));
  }

  bool follow_unit_axes(const Shape& from, const Shape& to) {
    std::vector<int> axes;
    size_t next = 0;
    for (const Size& extent : to) {
      while (extent != 1 && next < from.size() && from[next] == 1) ++next;
      if (extent != 1 && (next == from.size() || from[next] != extent)) return false;
      axes.push_back(extent == 1 ? kNewAxis : axes_[next++]);
    }
    if (ir::product({from.begin() + static_cast<ptrdiff_t>(next), from.end()}) != 1) return false;
    axes_ = std::move(axes);
    return true;
  }

  Value base_;
  Shape counts_;
  Shape starts_;
  Shape steps_;
  /// For each axis of the part, the base's.
  std::vector<int> axes_;
};

Value with_steps(Value base, ViewSteps steps, Value part) {
  if (steps.empty()) return assume_shape(part, base.shape());
  ir::Builder& builder = base.builder();
  Box box(base);
  Value inner = base;
  size_t taken = 0;
  for (; taken < steps.size() && box.follow(*steps[taken]); ++taken)
    inner = builder.add(steps[taken]->op, {inner})[0];
  if (taken > 0) return box.filled_with(with_steps(inner, steps.subspan(taken), part), inner);
  return reshape(with_steps(builder.add(steps[0]->op, {base})[0], steps.subspan(1), part), base.shape());
}

/// Each element's row-major place.
Value places_in(Value x) { return reshape(iota(x.builder(), product(x.shape())), x.shape()); }

}  // namespace

struct Tensor::Cell {
  /// What `cells` make of their base, where each is a view of the next.
  static View through(std::vector<const Cell*> cells) {
    // A conversion to the type that a tensor has gives a view, but must not be applied to positions.
    std::erase_if(cells, [](const Cell* cell) {
      const auto steps = steps_of(cell->seen, cell->view);
      return steps && steps->empty();
    });
    return [cells = std::move(cells)](Value x) {
      for (size_t i = cells.size(); i-- > 0;) x = cells[i]->view(x);
      return x;
    };
  }

  /// False past a view that recodes elements as more or fewer, such as a complex tensor's pairs.
  bool has_places_in_owner() const {
    for (const Cell* cell = this; cell->base != nullptr; cell = cell->base.get()) {
      if (cell->inverse && cell->value.shape() != cell->seen.shape()) return false;
    }
    return true;
  }

  View from_owner() const {
    std::vector<const Cell*> cells;
    for (const Cell* cell = this; cell->base != nullptr; cell = cell->base.get()) {
      if (!cell->inverse) cells.push_back(cell);
    }
    return through(std::move(cells));
  }

  Value value;
  std::shared_ptr<Cell> base;
  View view;
  View inverse;
  /// What `value` is a view of.
  Value seen;
  int depth = 0;
};

Tensor::Tensor(Value value) : cell_(std::make_shared<Cell>(Cell{value})) {}

Tensor::Tensor(Value value, const Tensor& base, View view, View inverse)
    : cell_(std::make_shared<Cell>(
          Cell{value, base.cell_, std::move(view), std::move(inverse), base.read(), base.cell_->depth + 1})) {
  if (cell_->depth > kDeepestView) unsupported("views of views go more than {} deep", kDeepestView);
}

bool Tensor::is_view() const { return cell_->base != nullptr; }

Tensor Tensor::owner() const { return is_view() ? Tensor(cell_->base).owner() : *this; }

Size Tensor::offset() const {
  if (!cell_->has_places_in_owner())
    unsupported("the place in memory of a view with other elements than its base is unknown: clone() it");
  const View view = cell_->from_owner();
  const Value whole = owner().read();
  const auto skips = [](const ir::Node* step) {
    return step->as<ir::Slice>() != nullptr && step->as<ir::Slice>()->start != 0;
  };
  if (const auto steps = steps_of(whole, view); steps && std::ranges::none_of(*steps, skips)) return 0;
  Value first = view(places_in(whole));
  while (first.rank() > 0) first = pick(first, 0, 0);
  return to_sizes(first, kNotNegative)[0];
}

std::optional<Shape> Tensor::strides() const {
  const auto row_major_strides = [](Value x) {
    return ir::dense_strides(x.shape(), ir::row_major(x.shape().size()));
  };
  if (!is_view()) return row_major_strides(read());
  const Value whole = owner().read();
  if (whole.dtype() != read().dtype() || !cell_->has_places_in_owner()) return std::nullopt;
  const auto steps = steps_of(whole, cell_->from_owner());
  if (!steps) return std::nullopt;
  std::optional<Shape> strides = row_major_strides(whole);
  for (const ir::Node* step : *steps) {
    if (const auto* cut = step->as<ir::Slice>()) {
      Size& stride = (*strides)[static_cast<size_t>(cut->axis)];
      stride = stride * cut->step;
    } else if (const auto* turn = step->as<ir::Transpose>()) {
      strides = ir::permuted(*strides, turn->order);
    } else {
      strides = ir::reshape_strides(step->input(0).shape(), *strides, step->output().shape());
    }
    if (!strides) break;
  }
  return strides;
}

Value Tensor::read() const {
  if (cell_->base == nullptr) return cell_->value;
  if (const Value base = Tensor(cell_->base).read(); !base.is(cell_->seen)) {
    cell_->value = cell_->view(base);
    cell_->seen = base;
  }
  return cell_->value;
}

void Tensor::write(Value value) const {
  // Views of views are written at once, so that what lies around the part is not copied.
  std::vector<const Cell*> cells;
  std::shared_ptr<Cell> base = cell_;
  for (; base->base != nullptr && !base->inverse; base = base->base) cells.push_back(base.get());
  if (!cells.empty()) {
    Tensor(base).write(with_view(Tensor(base).read(), Cell::through(std::move(cells)), value));
  } else if (is_view()) {
    Tensor(cell_->base).write(cell_->inverse(value));
  }
  // A scatter into a view has become one into the base, and using both would do it twice.
  if (is_view() && before_transposing(value).made_by<ir::Scatter>() != nullptr) return;
  if (is_view()) cell_->seen = Tensor(cell_->base).read();
  cell_->value = value;
}

Value with_view(Value base, const Tensor::View& view, Value part) {
  if (product(part.shape()) == 0) return base;
  if (const auto steps = steps_of(base, view)) return with_steps(base, *steps, part);
  const Value places = view(places_in(base));
  return reshape(
      scatter(reshape(base, {product(base.shape())}), assume_shape(part, places.shape()), {places}),
      base.shape());
}

}  // namespace ferrule::aten
