#include "import/aten/ops/creation.h"

#include "import/aten/ops/operands.h"
#include "import/aten/ops/rounded_sizes.h"

namespace ferrule::aten {

ir::Type created_type(Call& c, DType fallback) {
  ir::Type type = c.has("self") ? c.tensor("self").type() : ir::Type{fallback, {}};
  if (c.has("size")) type.shape = c.sizes("size");
  for (const Size& extent : type.shape)
    c.builder().require_nonnegative(extent, "a tensor cannot have an axis of size {}", {extent});
  type.dtype = c.dtype("dtype", type.dtype);
  return type;
}

namespace {

Value filled(Call& c, const Number& number, DType fallback) {
  const ir::Type type = created_type(c, fallback);
  return broadcast(number.as_tensor(c.builder(), type.dtype), type.shape);
}

Item zeros(Call& c) { return filled(c, Number::of_integer(0), DType::kFloat32); }
Item ones(Call& c) { return filled(c, Number::of_integer(1), DType::kFloat32); }
Item full_op(Call& c) { return filled(c, c.number("fill_value"), c.number("fill_value").default_dtype()); }
Item scalar_tensor(Call& c) { return filled(c, c.number("s"), DType::kFloat32); }

Item empty(Call& c) {
  c.ignore({"stride", "physical_layout", "dim_order"});
  return zeros(c);
}

Item eye(Call& c) {
  const Value rows = positions(c.builder(), c.size("n"), 0, 2);
  const Value columns = positions(c.builder(), c.size(c.has("m") ? "m" : "n"), 1, 2);
  return cast(equals(rows, columns), c.dtype("dtype", DType::kFloat32));
}

/// For int64 alone, torch truncates these before it counts the steps.
Number range_setting(Call& c, std::string_view name, int64_t fallback) {
  const Number given = c.has(name) ? c.number(name) : Number::of_integer(fallback);
  if (given.kind != Number::Kind::kReal || c.dtype("dtype", DType::kNone) != DType::kInt64) return given;
  return Number::of_integer(truncated_size(given.as_tensor(c.builder(), DType::kFloat64)));
}

Item arange(Call& c) {
  ir::Builder& builder = c.builder();
  const Number start = range_setting(c, "start", 0);
  const Number end = range_setting(c, "end", 0);
  const Number step = range_setting(c, "step", 1);
  const bool has_reals = is_float(result_type({start, end, step}));
  const DType dtype = c.dtype("dtype", has_reals ? DType::kFloat32 : DType::kInt64);
  if (step.known() == 0.0) fail("the step cannot be 0");
  if (!has_reals) builder.require(1 - equal(step.size, 0), "the step cannot be 0");
  const auto real = [&](const Number& number) { return number.as_tensor(builder, DType::kFloat64); };
  const Size count = has_reals ? rounded_size((real(end) - real(start)) / real(step), UnaryKind::kCeil)
                               : ceil_div(end.size - start.size, step.size);
  builder.require_nonnegative(count, "the step leads away from the end");

  const DType wide = has_reals && is_float(dtype) ? DType::kFloat64 : DType::kInt64;
  Value steps = cast(iota(builder, count), wide);
  if (step.known() != 1.0) steps = steps * step.as_tensor(builder, wide);
  return cast(start.known() == 0.0 ? steps : steps + start.as_tensor(builder, wide), dtype);
}

// Each half is counted from its own end, so that both ends are exact.
Value evenly_spaced(Call& c, DType ends_type) {
  const auto end_named = [&](std::string_view name) {
    return cast(scalar_of(converted(c.builder(), c.item(name), ends_type), name), DType::kFloat64);
  };
  const Value start = end_named("start");
  const Value end = end_named("end");
  const Value places = cast(iota(c.builder(), c.size("steps")), DType::kFloat64);
  const Value last = size_scalar(c.builder(), max(c.size("steps") - 1, 1), DType::kFloat64);
  const Value step = (end - start) / last;
  return where(2 * places < last, start + step * places, end - step * (last - places));
}

Item linspace(Call& c) {
  const DType dtype = c.dtype("dtype", DType::kFloat32);
  return cast(evenly_spaced(c, dtype), dtype);
}

Item logspace(Call& c) {
  const DType dtype = c.dtype("dtype", DType::kFloat32);
  return cast(binary(BinaryKind::kPow, c.real("base"), evenly_spaced(c, dtype)), dtype);
}

constexpr Row kRows[] = {
    {"aten::zeros(SymInt[] size, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? "
     "pin_memory=None)",
     zeros},
    {"aten::zeros_like(Tensor self, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, "
     "bool? pin_memory=None, MemoryFormat? memory_format=None)",
     zeros},
    {"aten::new_zeros(Tensor self, SymInt[] size, *, ScalarType? dtype=None, Layout? layout=None, Device? "
     "device=None, bool? pin_memory=None)",
     zeros},
    {"aten::ones(SymInt[] size, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? "
     "pin_memory=None)",
     ones},
    {"aten::ones_like(Tensor self, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, "
     "bool? pin_memory=None, MemoryFormat? memory_format=None)",
     ones},
    {"aten::new_ones(Tensor self, SymInt[] size, *, ScalarType? dtype=None, Layout? layout=None, Device? "
     "device=None, bool? pin_memory=None)",
     ones},
    {"aten::full(SymInt[] size, Scalar fill_value, *, ScalarType? dtype=None, Layout? layout=None, Device? "
     "device=None, bool? pin_memory=None)",
     full_op},
    {"aten::full_like(Tensor self, Scalar fill_value, *, ScalarType? dtype=None, Layout? layout=None, "
     "Device? device=None, bool? pin_memory=None, MemoryFormat? memory_format=None)",
     full_op},
    {"aten::new_full(Tensor self, SymInt[] size, Scalar fill_value, *, ScalarType? dtype=None, Layout? "
     "layout=None, Device? device=None, bool? pin_memory=None)",
     full_op},
    {"aten::empty.memory_format(SymInt[] size, *, ScalarType? dtype=None, Layout? layout=None, Device? "
     "device=None, bool? pin_memory=None, MemoryFormat? memory_format=None)",
     empty},
    {"aten::empty_like(Tensor self, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, "
     "bool? pin_memory=None, MemoryFormat? memory_format=None)",
     empty},
    {"aten::new_empty(Tensor self, SymInt[] size, *, ScalarType? dtype=None, Layout? layout=None, Device? "
     "device=None, bool? pin_memory=None)",
     empty},
    {"aten::empty_strided(SymInt[] size, SymInt[] stride, *, ScalarType? dtype=None, Layout? layout=None, "
     "Device? device=None, bool? pin_memory=None)",
     empty},
    {"aten::new_empty_strided(Tensor self, SymInt[] size, SymInt[] stride, *, ScalarType? dtype=None, "
     "Layout? layout=None, Device? device=None, bool? pin_memory=None)",
     empty},
    {"aten::empty_permuted(SymInt[] size, int[] physical_layout, *, ScalarType? dtype=None, Layout? "
     "layout=None, Device? device=None, bool? pin_memory=None)",
     empty},
    {"dim_order_ops::_empty_dim_order(int[] size, *, ScalarType? dtype=None, Layout? layout=None, Device? "
     "device=None, bool? pin_memory=None, int[]? dim_order=None)",
     empty},
    {"aten::scalar_tensor(Scalar s, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, "
     "bool? pin_memory=None)",
     scalar_tensor},
    {"aten::eye(SymInt n, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? "
     "pin_memory=None)",
     eye},
    {"aten::eye.m(SymInt n, SymInt m, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, "
     "bool? pin_memory=None)",
     eye},
    {"aten::arange(Scalar end, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? "
     "pin_memory=None)",
     arange},
    {"aten::arange.start(Scalar start, Scalar end, *, ScalarType? dtype=None, Layout? layout=None, Device? "
     "device=None, bool? pin_memory=None)",
     arange},
    {"aten::arange.start_step(Scalar start, Scalar end, Scalar step=1, *, ScalarType? dtype=None, Layout? "
     "layout=None, Device? device=None, bool? pin_memory=None)",
     arange},
    {"aten::linspace(Scalar start, Scalar end, int steps, *, ScalarType? dtype=None, Layout? layout=None, "
     "Device? device=None, bool? pin_memory=None)",
     linspace},
    {"aten::linspace.Tensor_Tensor(Tensor start, Tensor end, int steps, *, ScalarType? dtype=None, Layout? "
     "layout=None, Device? device=None, bool? pin_memory=None)",
     linspace},
    {"aten::linspace.Tensor_Scalar(Tensor start, Scalar end, int steps, *, ScalarType? dtype=None, Layout? "
     "layout=None, Device? device=None, bool? pin_memory=None)",
     linspace},
    {"aten::linspace.Scalar_Tensor(Scalar start, Tensor end, int steps, *, ScalarType? dtype=None, Layout? "
     "layout=None, Device? device=None, bool? pin_memory=None)",
     linspace},
    {"aten::logspace(Scalar start, Scalar end, int steps, float base=10., *, ScalarType? dtype=None, Layout? "
     "layout=None, Device? device=None, bool? pin_memory=None)",
     logspace},
    {"aten::logspace.Tensor_Tensor(Tensor start, Tensor end, int steps, float base=10., *, ScalarType? "
     "dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None)",
     logspace},
    {"aten::logspace.Tensor_Scalar(Tensor start, Scalar end, int steps, float base=10., *, ScalarType? "
     "dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None)",
     logspace},
    {"aten::logspace.Scalar_Tensor(Scalar start, Tensor end, int steps, float base=10., *, ScalarType? "
     "dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None)",
     logspace},
};

}  // namespace

extern constexpr Family kCreationFamily{"New tensors", kRows};

}  // namespace ferrule::aten
