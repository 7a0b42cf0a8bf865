#include "import/aten/ops/reduction.h"

#include <cmath>

namespace ferrule::aten {

Reduction::Reduction(Call& c, Value self)
    : x_(self.rank() == 0 ? reshape(self, {1}) : self),
      axes_(distinct_axes(x_, c.integers("dim"))),
      is_scalar_(self.rank() == 0),
      keeps_axes_(c.flag("keepdim")) {
  if (axes_.empty()) axes_ = axis_range(0, x_.rank());
}

int Reduction::axis() const {
  if (axes_.size() != 1) fail("dim must name one axis");
  return static_cast<int>(axes_.front());
}

Size Reduction::count() const {
  Size count = 1;
  for (const int64_t axis : axes_) count = count * x_.extent(axis);
  return count;
}

void Reduction::require_elements() const {
  for (const int64_t axis : axes_)
    x_.builder().require_nonnegative(x_.extent(axis) - 1, "an empty axis has no element to choose");
}

Value Reduction::finish(Value y) const { return keeps_axes_ ? finish_whole(y) : squeeze(y, axes_); }

DType total_type(Call& c, Value x) {
  return c.dtype("dtype", is_float(x.dtype()) ? x.dtype() : DType::kInt64);
}

Value p_norm(Value x, const Integers& axes, double p) {
  const auto sum = [&](Value terms) { return reduce(ReduceKind::kSum, terms, axes); };
  if (p == 0) return sum(cast(~equals(x, 0), x.dtype()));
  if (p == 1) return sum(abs(x));
  if (p == 2) return sqrt(sum(x * x));
  if (std::isinf(p)) return reduce(p > 0 ? ReduceKind::kMax : ReduceKind::kMin, abs(x), axes);
  return binary(BinaryKind::kPow, sum(binary(BinaryKind::kPow, abs(x), p)), 1 / p);
}

}  // namespace ferrule::aten
