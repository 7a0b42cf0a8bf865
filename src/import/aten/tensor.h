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
  using View = std::function<Value(Value)>;

  explicit Tensor(Value value);
  /// `value` is what `view` makes of `base` now. A view either picks elements whatever their type, or has an
  /// `inverse` that gives the whole of the base.
  Tensor(Value value, const Tensor& base, View view, View inverse = nullptr);

  bool is_view() const;
  /// The tensor whose memory this one lies in, which may be itself.
  Tensor owner() const;
  /// The row-major place in the owner of the first element.
  Size offset() const;
  /// Given that the owner is row-major. Nothing for a view such as unfold's, whose strides are not followed.
  std::optional<Shape> strides() const;

  Value read() const;
  /// `value` has the tensor's type, and at run time its shape.
  void write(Value value) const;

 private:
  struct Cell;

  explicit Tensor(std::shared_ptr<Cell> cell) : cell_(std::move(cell)) {}

  std::shared_ptr<Cell> cell_;
};

/// `base` with `part` in the place of the elements that `view` picks from it.
Value with_view(Value base, const Tensor::View& view, Value part);

}  // namespace ferrule::aten
