#pragma once

#include <optional>

#include "base/dtype.h"
#include "ir/strides.h"

namespace ferrule {

/// A strided view of one of a plan's buffers. Offset and strides count elements.
struct View {
  /// -1 is an absent operand.
  int buffer = -1;
  DType dtype = DType::kNone;
  ir::Size offset;
  ir::Shape shape;
  ir::Shape strides;

  bool is_present() const { return buffer >= 0; }
  int rank() const { return static_cast<int>(shape.size()); }

  View transposed(const ir::Order& order) const;
  View sliced(int axis, const ir::Size& start, const ir::Size& count, const ir::Size& step = 1) const;
  /// Adds leading axes, and repeats each axis that has extent 1, at run time if not before.
  View broadcast(const ir::Shape& to) const;
  /// Adds an axis along which it repeats.
  View repeated(int axis, const ir::Size& extent) const;
  /// Nothing if that needs a copy.
  std::optional<View> reshaped(const ir::Shape& to) const;

  bool is_unit(int axis) const {
    return shape[static_cast<size_t>(axis)] == 1 || strides[static_cast<size_t>(axis)] == 1;
  }
  bool is_dense() const;
  /// Whether both are the same elements in the same arrangement, given that their shapes are equal.
  bool is_same_as(const View& other) const;

  /// The axes from the outermost in memory to the innermost. One whose stride says nothing keeps its place.
  ir::Order order() const;
};

}  // namespace ferrule
