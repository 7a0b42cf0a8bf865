// What the operators that work along axes share.
#pragma once

#include "import/aten/call.h"
#include "ir/ops/reduce.h"

namespace ferrule::aten {

/// `self` and the axes that `dim` names, which are all if it is None or empty. torch lets a tensor of rank 0
/// have the axis 0, so here such a one is a vector.
class Reduction {
 public:
  explicit Reduction(Call& c) : Reduction(c, c.tensor("self")) {}
  Reduction(Call& c, Value self);

  Value x() const { return x_; }
  const Integers& axes() const { return axes_; }
  /// For an operator that works along one. Fails if there are several.
  int axis() const;
  /// Of the elements that go into one result.
  Size count() const;
  /// Fails the call if that is 0.
  void require_elements() const;

  /// Reduces a tensor shaped like x(). The axes stay.
  Value over(ReduceKind kind, Value y) const { return reduce(kind, y, axes_); }
  /// A result that has the axes with extent 1, as the operator returns it.
  Value finish(Value y) const;
  /// The same for a result that keeps the axes whatever `keepdim` says.
  Value finish_whole(Value y) const { return is_scalar_ ? reshape(y, {}) : y; }

 private:
  Value x_;
  Integers axes_;
  bool is_scalar_;
  bool keeps_axes_;
};

/// The type of a sum or a product of `x`: the argument `dtype`, or else int64 for all but floats.
DType total_type(Call& c, Value x);
/// The vector norm of that order over those axes, which stay.
Value p_norm(Value x, const Integers& axes, double p);
/// Bool as uint8, for the operators of the IR that take only numbers.
inline Value as_numbers(Value x) { return x.dtype() == DType::kBool ? cast(x, DType::kUInt8) : x; }

}  // namespace ferrule::aten
