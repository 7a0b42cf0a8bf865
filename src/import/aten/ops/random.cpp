// The draws follow torch's distributions, but are not its numbers: they come from the instance's own key.
#include "ir/ops/random.h"

#include "import/aten/ops/creation.h"
#include "import/aten/ops/operands.h"
#include "ir/ops/selection.h"

namespace ferrule::aten {
namespace {

Value uniform_draws(Call& c, const Shape& shape) { return draw(c.builder(), shape, /*normal=*/false, 0); }
Value normal_draws(Call& c, const Shape& shape) { return draw(c.builder(), shape, /*normal=*/true, 0); }

/// Float64 in [0, 1). One draw has only 24 bits.
Value fine_draws(Call& c, const Shape& shape) {
  const Value coarse = cast(uniform_draws(c, shape), DType::kFloat64);
  return coarse + cast(uniform_draws(c, shape), DType::kFloat64) * 0x1p-24;
}

Item uniform(Call& c) {
  const ir::Type type = created_type(c, DType::kFloat32);
  return draws_between(uniform_draws(c, type.shape), c.real("from", 0), c.real("to", 1), type.dtype);
}

Item normal(Call& c) {
  const ir::Type type = created_type(c, DType::kFloat32);
  return rescaled_draws(normal_draws(c, type.shape), c.real("std", 1), c.real("mean", 0), type.dtype);
}

Item normal_around(Call& c) {
  const DType dtype = result_type(first_two(c));
  const Value mean = worked(c, c.item("mean"), dtype);
  const Value deviation = worked(c, c.item("std"), dtype);
  require_float(mean);
  const Value draws = normal_draws(c, broadcast_shapes(c.builder(), mean.shape(), deviation.shape()));
  return cast(mean + deviation * cast(draws, mean.dtype()), dtype);
}

Item exponential(Call& c) {
  const ir::Type type = c.tensor("self").type();
  // Callers divide by it, so it is never 0.
  const Value draws = -log(fine_draws(c, type.shape) + 0x1p-49);
  return rescaled_draws(draws, 1 / c.real("lambd"), 0, type.dtype);
}

Item randint(Call& c) {
  const ir::Type type = created_type(c, DType::kInt64);
  const Size low = c.has("low") ? c.size("low") : 0;
  const Size high = c.size("high");
  c.builder().require_nonnegative(high - low - 1, "there is no integer from {} and under {}", {low, high});
  const Value steps = fine_draws(c, type.shape) * size_scalar(c.builder(), high - low, DType::kFloat64);
  return cast(cast(steps, DType::kInt64) + size_scalar(c.builder(), low), type.dtype);
}

Item randperm(Call& c) {
  const Size count = c.size("n");
  return cast(top_k(fine_draws(c, {count}), 0, count, /*smallest=*/true)[1], c.dtype("dtype", DType::kInt64));
}

Item bernoulli(Call& c) {
  const Value x = c.tensor("self");
  const Value chance = converted(c.builder(), c.item(c.has("p") ? "p" : "self"), DType::kFloat32);
  require_fits(chance, x.shape(), "p");
  return cast(uniform_draws(c, x.shape()) < chance, x.dtype());
}

Item multinomial(Call& c) {
  const Value x = c.tensor("self");
  require_float(x);
  if (x.rank() != 1) require_rank(x, 2, "the weights");
  const Size count = c.size("num_samples");
  const Value weights = cast(x.rank() == 1 ? unsqueeze(x, {0}) : x, DType::kFloat64);
  // Without replacement, the classes race, each with an exponential time at the rate of its weight.
  const Value classes =
      c.flag("replacement")
          ? classes_drawn(weights, fine_draws(c, {weights.extent(0), count}))
          : top_k(weights / -log(fine_draws(c, weights.shape()) + 0x1p-49), 1, count, /*smallest=*/false)[1];
  return x.rank() == 1 ? squeeze(classes, {0}) : classes;
}

/// 0 unless it is training.
double share_dropped(Call& c) {
  const double p = c.real("p");
  if (!(p >= 0 && p <= 1)) fail("p must be from 0 to 1, not {}", p);
  return !c.has("train") || c.flag("train") ? p : 0;
}

/// What is left, and the mask, which has the given shape.
Values dropped(Call& c, const Shape& shape) {
  const Value x = c.tensor("input");
  const double p = share_dropped(c);
  if (p == 0) return {x, full(c.builder(), shape, 1, DType::kBool)};
  require_float(x);
  const Value kept = uniform_draws(c, shape) >= p;
  const Value factors = cast(kept, working_type(x.dtype())) * (p == 1 ? 0 : 1 / (1 - p));
  return {cast(widened(x) * factors, x.dtype()), kept};
}

Item native_dropout(Call& c) { return dropped(c, c.tensor("input").shape()); }

// Where these drop nothing they return the very tensor, though their schemas do not say so.
Item dropout(Call& c) {
  return share_dropped(c) == 0 ? c.item("input") : dropped(c, c.tensor("input").shape()).front();
}

Item feature_dropout(Call& c) {
  if (share_dropped(c) == 0) return c.item("input");
  Shape shape = extents(c.tensor("input"), 0, 2);
  shape.resize(c.tensor("input").shape().size(), 1);
  return dropped(c, shape).front();
}

Item alpha_dropout(Call& c) {
  if (share_dropped(c) != 0)
    unsupported("training is not supported: call eval() on the module, and export it again");
  return c.item("input");
}

constexpr Row kRows[] = {
    {"aten::rand(SymInt[] size, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? "
     "pin_memory=None)",
     uniform},
    {"aten::rand.generator(SymInt[] size, *, Generator? generator, ScalarType? dtype=None, Layout? "
     "layout=None, Device? device=None, bool? pin_memory=None)",
     uniform},
    {"aten::rand_like(Tensor self, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, "
     "bool? pin_memory=None, MemoryFormat? memory_format=None)",
     uniform},
    {"aten::rand_like.generator(Tensor self, *, Generator? generator, ScalarType? dtype=None, Layout? "
     "layout=None, Device? device=None, bool? pin_memory=None, MemoryFormat? memory_format=None)",
     uniform},
    {"aten::uniform(Tensor self, float from=0., float to=1., *, Generator? generator=None)", uniform},
    {"aten::randn(SymInt[] size, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? "
     "pin_memory=None)",
     normal},
    {"aten::randn.generator(SymInt[] size, *, Generator? generator, ScalarType? dtype=None, Layout? "
     "layout=None, Device? device=None, bool? pin_memory=None)",
     normal},
    {"aten::randn_like(Tensor self, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, "
     "bool? pin_memory=None, MemoryFormat? memory_format=None)",
     normal},
    {"aten::randn_like.generator(Tensor self, *, Generator? generator, ScalarType? dtype=None, Layout? "
     "layout=None, Device? device=None, bool? pin_memory=None, MemoryFormat? memory_format=None)",
     normal},
    {"aten::normal.float_float(float mean, float std, SymInt[] size, *, Generator? generator=None, "
     "ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None)",
     normal},
    {"aten::normal_functional(Tensor self, float mean=0., float std=1., *, Generator? generator=None)",
     normal},
    {"aten::normal_(Tensor(a!) self, float mean=0., float std=1., *, Generator? generator=None)",
     in_place<normal>},
    {"aten::normal.Tensor_Tensor(Tensor mean, Tensor std, *, Generator? generator=None)", normal_around},
    {"aten::normal.Tensor_float(Tensor mean, float std=1., *, Generator? generator=None)", normal_around},
    {"aten::normal.float_Tensor(float mean, Tensor std, *, Generator? generator=None)", normal_around},
    {"aten::exponential(Tensor self, float lambd=1., *, Generator? generator=None)", exponential},
    {"aten::randint(SymInt high, SymInt[] size, *, ScalarType? dtype=4, Layout? layout=None, Device? "
     "device=None, bool? pin_memory=None)",
     randint},
    {"aten::randint.low(SymInt low, SymInt high, SymInt[] size, *, ScalarType? dtype=4, Layout? layout=None, "
     "Device? device=None, bool? pin_memory=None)",
     randint},
    {"aten::randint.generator(SymInt high, SymInt[] size, *, Generator? generator, ScalarType? dtype=4, "
     "Layout? layout=None, Device? device=None, bool? pin_memory=None)",
     randint},
    {"aten::randint.low_generator(SymInt low, SymInt high, SymInt[] size, *, Generator? generator, "
     "ScalarType? dtype=4, Layout? layout=None, Device? device=None, bool? pin_memory=None)",
     randint},
    {"aten::randint_like(Tensor self, SymInt high, *, ScalarType? dtype=None, Layout? layout=None, Device? "
     "device=None, bool? pin_memory=None, MemoryFormat? memory_format=None)",
     randint},
    {"aten::randint_like.low_dtype(Tensor self, SymInt low, SymInt high, *, ScalarType? dtype=None, Layout? "
     "layout=None, Device? device=None, bool? pin_memory=None, MemoryFormat? memory_format=None)",
     randint},
    {"aten::randperm(SymInt n, *, ScalarType? dtype=4, Layout? layout=None, Device? device=None, bool? "
     "pin_memory=None)",
     randperm},
    {"aten::randperm.generator(SymInt n, *, Generator? generator, ScalarType? dtype=4, Layout? layout=None, "
     "Device? device=None, bool? pin_memory=None)",
     randperm},
    {"aten::bernoulli(Tensor self, *, Generator? generator=None)", bernoulli},
    {"aten::bernoulli.p(Tensor self, float p, *, Generator? generator=None)", bernoulli},
    {"aten::bernoulli.Tensor(Tensor self, Tensor p, *, Generator? generator=None)", bernoulli},
    {"aten::bernoulli_.float(Tensor(a!) self, float p=0.5, *, Generator? generator=None)",
     in_place<bernoulli>},
    {"aten::multinomial(Tensor self, SymInt num_samples, bool replacement=False, *, Generator? "
     "generator=None)",
     multinomial},
    {"aten::dropout(Tensor input, float p, bool train)", dropout},
    {"aten::native_dropout(Tensor input, float p, bool? train)", native_dropout},
    {"aten::feature_dropout(Tensor input, float p, bool train)", feature_dropout},
    {"aten::alpha_dropout(Tensor input, float p, bool train)", alpha_dropout},
    {"aten::feature_alpha_dropout(Tensor input, float p, bool train)", alpha_dropout},
};

}  // namespace

extern constexpr Family kRandomFamily{"Random numbers and dropout", kRows};

}  // namespace ferrule::aten
