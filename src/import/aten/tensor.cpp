#include "import/aten/tensor.h"

#include "ir/ops/indexing.h"

namespace ferrule::aten {
namespace {

/// Reading or writing goes through each view of a view.
constexpr int kDeepestView = 2000;

/// The reshapes, transposes and slices that a view is made of, the last first. Nothing if it takes more.
std::optional<std::vector<const ir::Node*>> steps_of(Value base, const std::function<Value(Value)>& view) {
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
  return steps;
}

Value with_steps(Value base, std::span<const ir::Node* const> steps, Value part) {
  if (steps.empty()) return assume_shape(part, base.shape());
  const ir::Node& step = *steps.back();
  const Value changed =
      with_steps(base.builder().add(step.op, {base})[0], steps.first(steps.size() - 1), part);
  if (const auto* cut = step.as<ir::Slice>())
    return with_slice(base, cut->axis, cut->start, cut->step, changed);
  if (const auto* turn = step.as<ir::Transpose>()) return transpose(changed, ir::inverse(turn->order));
  return reshape(changed, base.shape());
}

}  // namespace

struct Tensor::Cell {
  Value value;
  std::shared_ptr<Cell> base;
  std::function<Value(Value)> view;
  /// What `value` is a view of.
  Value seen;
  int depth = 0;
};

Tensor::Tensor(Value value) : cell_(std::make_shared<Cell>(Cell{value})) {}

Tensor::Tensor(Value value, const Tensor& base, std::function<Value(Value)> view)
    : cell_(std::make_shared<Cell>(
          Cell{value, base.cell_, std::move(view), base.read(), base.cell_->depth + 1})) {
  if (cell_->depth > kDeepestView) unsupported("views of views go more than {} deep", kDeepestView);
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
  if (cell_->base != nullptr) {
    const Tensor base(cell_->base);
    base.write(with_view(base.read(), cell_->view, value));
    cell_->seen = base.read();
  }
  cell_->value = value;
}

Value with_slice(Value base, int axis, const Size& start, const Size& step, Value part) {
  ir::Builder& builder = base.builder();
  const Size& count = part.extent(axis);
  if (count == base.extent(axis) && step == 1) return assume_shape(part, base.shape());
  const Value places = iota(builder, count) * size_scalar(builder, step) + size_scalar(builder, start);
  return move_axis(scatter(move_axis(base, axis, 0), move_axis(part, axis, 0), {places}), 0, axis);
}

Value with_view(Value base, const std::function<Value(Value)>& view, Value part) {
  if (product(part.shape()) == 0) return base;
  if (const auto steps = steps_of(base, view)) return with_steps(base, *steps, part);
  const Size count = product(base.shape());
  const Value places = view(reshape(iota(base.builder(), count), base.shape()));
  return reshape(scatter(reshape(base, {count}), assume_shape(part, places.shape()), {places}), base.shape());
}

}  // namespace ferrule::aten
