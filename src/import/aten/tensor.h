// Tensors as PyTorch has them: they can be changed in place, also through a view. The IR's values cannot, so
// a change makes a new value for the tensor that owns the memory, and views are then taken again.
#pragma once

#include <functional>
#include <memory>

#include "import/common/shapes.h"

namespace ferrule::aten {

using namespace importing;

/// Copies are the same tensor.
class Tensor {
 public:
  explicit Tensor(Value value);
  /// `value` is what `view` makes of `base` now.
  Tensor(Value value, const Tensor& base, std::function<Value(Value)> view);

  Value read() const;
  /// `value` has the tensor's type, and at run time its shape.
  void write(Value value) const;

 private:
  struct Cell;

  explicit Tensor(std::shared_ptr<Cell> cell) : cell_(std::move(cell)) {}

  std::shared_ptr<Cell> cell_;
};

/// `base` with `part` in the place of the positions `start`, `start + step` and so on of an axis.
Value with_slice(Value base, int axis, const Size& start, const Size& step, Value part);

/// `base` with `part` in the place of the elements that `view` picks from it.
Value with_view(Value base, const std::function<Value(Value)>& view, Value part);

}  // namespace ferrule::aten
