#include "import/aten/ops/operands.h"

namespace ferrule::aten {
namespace {

// An order of dimensions says how memory is laid out, which the compiler decides for itself.
Item same_values(Call& c) {
  c.ignore({"dim_order"});
  return c.tensor("self");
}

Item to_type(Call& c) {
  c.ignore({"dim_order", "copy"});
  const Value x = c.tensor(c.name_at(0));
  return cast(x, c.has("other") ? c.tensor("other").dtype() : c.dtype("dtype", x.dtype()));
}

// Its schema does not say that it returns the very tensor if that has the type.
Item type_as(Call& c) {
  return c.tensor("self").dtype() == c.tensor("other").dtype() ? c.item("self") : to_type(c);
}

Value filled_with(Call& c, const Item& source) {
  const ir::Type type = c.tensor("self").type();
  const Value value = converted(c.builder(), source, type.dtype);
  require_fits(value, type.shape, "the source");
  return broadcast(value, type.shape);
}

Item fill(Call& c) { return filled_with(c, c.item(c.name_at(1))); }
Item zero(Call& c) { return filled_with(c, Number::of_integer(0)); }

constexpr Row kRows[] = {
    {"aten::clone(Tensor self, *, MemoryFormat? memory_format=None)", same_values},
    {"aten::contiguous(Tensor(a) self, *, MemoryFormat memory_format=0)", same_values},
    {"aten::alias(Tensor(a) self)", same_values},
    {"aten::detach(Tensor(a) self)", same_values},
    {"aten::lift(Tensor self)", same_values},
    {"aten::lift_fresh(Tensor(a) self)", same_values},
    {"aten::positive(Tensor(a) self)", same_values},
    {"dim_order_ops::_clone_dim_order(Tensor self, *, bool non_blocking=False, int[]? dim_order=None)",
     same_values},
    {"et_copy::_h2d_copy(Tensor self)", same_values},
    {"et_copy::_d2h_copy(Tensor self)", same_values},
    {"aten::_to_copy(Tensor self, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? "
     "pin_memory=None, bool non_blocking=False, MemoryFormat? memory_format=None)",
     to_type},
    {"aten::to.dtype(Tensor(a) self, ScalarType dtype, bool non_blocking=False, bool copy=False, "
     "MemoryFormat? memory_format=None)",
     to_type},
    {"aten::to.device(Tensor(a) self, Device device, ScalarType dtype, bool non_blocking=False, bool "
     "copy=False, MemoryFormat? memory_format=None)",
     to_type},
    {"aten::to.dtype_layout(Tensor(a) self, *, ScalarType? dtype=None, Layout? layout=None, Device? "
     "device=None, bool? pin_memory=None, bool non_blocking=False, bool copy=False, MemoryFormat? "
     "memory_format=None)",
     to_type},
    {"aten::to.other(Tensor(a) self, Tensor other, bool non_blocking=False, bool copy=False, MemoryFormat? "
     "memory_format=None)",
     to_type},
    {"prims::convert_element_type(Tensor a, ScalarType dtype)", to_type},
    {"dim_order_ops::_to_dim_order_copy(Tensor self, *, ScalarType? dtype=None, Layout? layout=None, Device? "
     "device=None, bool? pin_memory=None, bool non_blocking=False, int[]? dim_order=None)",
     to_type},
    {"aten::type_as(Tensor self, Tensor other)", type_as},
    {"aten::copy(Tensor self, Tensor src, bool non_blocking=False)", fill},
    {"aten::fill.Scalar(Tensor self, Scalar value)", fill},
    {"aten::fill.Tensor(Tensor self, Tensor value)", fill},
    {"aten::zero(Tensor self)", zero},
};

}  // namespace

extern constexpr Family kConversionFamily{"Conversions and copies", kRows};

}  // namespace ferrule::aten
