#include "import/aten/operators.h"
#include "import/common/formulas.h"

namespace ferrule::aten {
namespace {

std::string message_of(Call& c) {
  return c.has("assert_msg") ? printable(c.text("assert_msg")) : "an assertion failed";
}

const ir::Atom* as_less(const Size& condition) {
  const ir::Atom* atom = condition.as_atom();
  return atom != nullptr && atom->kind == ir::AtomKind::kLess ? atom : nullptr;
}

Item assert_true(Call& c) {
  const Item self = c.item("self");
  const auto* number = self.as<Number>();
  const Value truth =
      number != nullptr ? number->as_tensor(c.builder(), DType::kBool) : cast(c.tensor("self"), DType::kBool);
  const Size holds = Number::read(truth).size;
  const Size fails = 1 - holds;
  // The builder remembers an inequality, which simplifies the sizes that follow.
  if (const ir::Atom* below = as_less(holds)) {
    c.builder().require_nonnegative(below->operands[1] - below->operands[0] - 1, message_of(c));
  } else if (const ir::Atom* denied = as_less(fails)) {
    c.builder().require_nonnegative(denied->operands[0] - denied->operands[1], message_of(c));
  } else {
    c.builder().require(holds, message_of(c));
  }
  return {};
}

void require_within(Call& c, std::optional<Size> least) {
  const Size size = c.size("size");
  if (c.has("min")) least = c.size("min");
  // The ends of int64 stand for no bound.
  if (least && is_moderate(*least))
    c.builder().require_nonnegative(size - *least, "the size {} must be at least {}", {size, *least});
  if (c.has("max") && is_moderate(c.size("max")))
    c.builder().require_nonnegative(c.size("max") - size, "the size {} must be at most {}",
                                    {size, c.size("max")});
}

Item constrain_range(Call& c) {
  require_within(c, std::nullopt);
  return {};
}

Item constrain_size(Call& c) {
  require_within(c, 0);
  return {};
}

Item assert_metadata(Call& c) {
  c.ignore({"stride"});
  const Value x = c.tensor("a");
  if (const DType dtype = c.dtype("dtype", x.dtype()); dtype != x.dtype())
    fail("the program expects {} here, but the tensor is {}", name_of(dtype), name_of(x.dtype()));
  if (c.has("size")) require_shape(x, c.sizes("size"), "the tensor");
  return {};
}

constexpr Row kRows[] = {
    {"aten::_assert_scalar(Scalar self, str assert_msg)", assert_true},
    {"aten::_assert_async(Tensor self)", assert_true},
    {"aten::_assert_async.msg(Tensor self, str assert_msg)", assert_true},
    {"aten::sym_constrain_range(Scalar size, *, int? min=None, int? max=None)", constrain_range},
    {"aten::sym_constrain_range_for_size(Scalar size, *, int? min=None, int? max=None)", constrain_size},
    {"aten::_assert_tensor_metadata(Tensor a, SymInt[]? size=None, SymInt[]? stride=None, ScalarType? "
     "dtype=None, *, Device? device=None, Layout? layout=None)",
     assert_metadata},
};

}  // namespace

extern constexpr Family kAssertionFamily{"Assertions", kRows};

}  // namespace ferrule::aten
