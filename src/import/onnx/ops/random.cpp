#include "ir/ops/random.h"

#include <bit>

#include "import/onnx/element_types.h"
#include "import/onnx/ops/run_time.h"
#include "ir/ops/control.h"
#include "ir/ops/indexing.h"
#include "ir/ops/reduce.h"
#include "ir/ops/transforms.h"

namespace ferrule::onnx {
namespace {

Value seeded_draw(Node& n, const Shape& shape, bool normal = false) {
  return draw(n.builder(), shape, normal, std::bit_cast<int32_t>(n.real("seed", 0)));
}

DType drawn_type(Node& n, DType fallback) { return n.has("dtype") ? to_dtype(n.integer("dtype")) : fallback; }

Value rescaled(Value draws, double scale, double shift, DType dtype) {
  if (!is_float(dtype)) fail("the draws must be floats, not {}", name_of(dtype));
  if (dtype == DType::kFloat64) draws = cast(draws, dtype);
  if (scale != 1) draws = draws * scale;
  return cast(shift != 0 ? draws + shift : draws, dtype);
}

Value uniform_draws(Node& n, const Shape& shape, DType dtype) {
  const double low = n.real("low", 0);
  const double high = n.real("high", 1);
  const Value y = rescaled(seeded_draw(n, shape), high - low, low, dtype);
  // Rounding may reach the upper end, which the interval leaves out.
  const bool is_exact = low == 0 && high == 1 && !is_half(dtype);
  return is_exact ? y : where(equals(y, high), low, y);
}

Value normal_draws(Node& n, const Shape& shape, DType dtype) {
  return rescaled(seeded_draw(n, shape, true), n.real("scale", 1), n.real("mean", 0), dtype);
}

template <Value (*kDraws)(Node&, const Shape&, DType)>
Value draws_of_shape(Node& n) {
  if (!n.has("shape")) fail("the attribute \"shape\" is missing");
  return kDraws(n, ir::to_shape(n.integers("shape")), drawn_type(n, DType::kFloat32));
}

template <Value (*kDraws)(Node&, const Shape&, DType)>
Value draws_like(Node& n) {
  return kDraws(n, n.input(0).shape(), drawn_type(n, n.input(0).dtype()));
}

Value bernoulli(Node& n) {
  require_float(n.input(0));
  const Value chance = widened(n.input(0));
  return cast(cast(seeded_draw(n, chance.shape()), chance.dtype()) < chance,
              drawn_type(n, n.input(0).dtype()));
}

/// For each of a row's targets, the first place where that row of `rising` exceeds it; by bisection.
Value first_above(Value rising, Value targets) {
  ir::Builder& builder = rising.builder();
  const Value rows = positions(builder, rising.extent(0), 0, 2);
  const auto halve = [&](const Values& carried) {
    const Value half = carried[1] / 2;
    const Value left = carried[1] - half;
    const Value middle = carried[2] + half;
    return Values{left > 1, left, where(index(rising, {rows, middle - 1}) <= targets, middle, carried[2])};
  };
  const Value length = size_scalar(builder, rising.extent(1));
  return ir::loop({length > 1, length, full(builder, targets.shape(), 0, DType::kInt64)}, halve)[2];
}

Value multinomial(Node& n) {
  require_float(n.input(0));
  require_rank(n.input(0), 2, "the input");
  const DType dtype = drawn_type(n, DType::kInt32);
  if (dtype != DType::kInt32 && dtype != DType::kInt64)
    fail("the classes must be int32 or int64, not {}", name_of(dtype));
  const Value logits = cast(n.input(0), DType::kFloat64);
  n.builder().require_nonnegative(logits.extent(1) - 1, "there is no class to draw");
  const Value totals = accumulate(ReduceKind::kSum, exp(logits - reduce(ReduceKind::kMax, logits, {1})), 1);
  const Value shares = cast(seeded_draw(n, {logits.extent(0), n.integer("sample_size", 1)}), DType::kFloat64);
  return cast(first_above(totals, shares * slice(totals, 1, logits.extent(1) - 1, 1)), dtype);
}

Values dropout(Node& n) {
  const Value x = n.input(0);
  n.ignore({"ratio", "seed"});
  if (n.opset() >= 12) {
    const Value ratio = n.optional_input(1);
    if (const Value training = n.optional_input(2)) {
      const Value idle = ~scalar_of(training, "training_mode");
      require_true(ratio ? idle | equals(scalar_of(ratio, "the ratio"), 0) : idle,
                   "Dropout in training mode is not supported");
    }
  }
  return {x,
          n.wants(1) ? full(n.builder(), x.shape(), 1, n.opset() < 10 ? x.dtype() : DType::kBool) : Value()};
}

constexpr Operator kRandomRows[] = {
    {"Bernoulli", 15, bernoulli},
    {"Dropout", 7, dropout},
    {"Multinomial", 7, multinomial},
    {"RandomNormal", 1, draws_of_shape<normal_draws>},
    {"RandomNormalLike", 1, draws_like<normal_draws>},
    {"RandomUniform", 1, draws_of_shape<uniform_draws>},
    {"RandomUniformLike", 1, draws_like<uniform_draws>},
};

}  // namespace

extern constexpr Family kRandomFamily{"Random numbers", kRandomRows};

}  // namespace ferrule::onnx
