#include "import/aten/tensor.h"

#include <algorithm>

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

  /// The base with `part` in the box.
  Value filled_with(Value part) const {
    ir::Order as_in_base = ir::row_major(axes_.size());
    std::ranges::stable_sort(as_in_base, {}, [&](int axis) { return axes_[static_cast<size_t>(axis)]; });
    part = reshape(transpose(part, as_in_base), counts_);

    ir::Order order = ir::row_major(counts_.size());
    const auto whole = std::ranges::stable_partition(order, [&](int axis) {
      const auto at = static_cast<size_t>(axis);
      return starts_[at] != 0 || steps_[at] != 1 || counts_[at] != base_.extent(axis);
    });
    const auto sliced = static_cast<int>(whole.begin() - order.begin());
    if (sliced == 0) return part;
    ir::Builder& builder = base_.builder();
    Values places;
    for (int i = 0; i < sliced; ++i) {
      const auto axis = static_cast<size_t>(order[static_cast<size_t>(i)]);
      const Value along = positions(builder, counts_[axis], i, sliced);
      const Value spaced = steps_[axis] == 1 ? along : along * size_scalar(builder, steps_[axis]);
      places.push_back(starts_[axis] == 0 ? spaced : spaced + size_scalar(builder, starts_[axis]));
    }
    return transpose(scatter(transpose(base_, order), transpose(part, order), places), ir::inverse(order));
  }

 private:
  static constexpr int kNewAxis = -1;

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
  if (taken > 0) return box.filled_with(with_steps(inner, steps.subspan(taken), part));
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
  const auto steps = whole.dtype() == read().dtype() ? steps_of(whole, cell_->from_owner()) : std::nullopt;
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
