#include "ir/ops/random.h"

#include <bit>

#include "import/common/formulas.h"
#include "import/common/functions.h"
#include "import/onnx/element_types.h"
#include "import/onnx/ops/common.h"
#include "ir/ops/reduce.h"

namespace ferrule::onnx {
namespace {

Value seeded_draw(Node& n, const Shape& shape, bool normal = false) {
  return draw(n.builder(), shape, normal, std::bit_cast<int32_t>(n.real("seed", 0)));
}

DType drawn_type(Node& n, DType fallback) { return n.has("dtype") ? to_dtype(n.integer("dtype")) : fallback; }

Value uniform_draws(Node& n, const Shape& shape, DType dtype) {
  return draws_between(seeded_draw(n, shape), n.real("low", 0), n.real("high", 1), dtype);
}

Value normal_draws(Node& n, const Shape& shape, DType dtype) {
  return rescaled_draws(seeded_draw(n, shape, true), n.real("scale", 1), n.real("mean", 0), dtype);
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

Value multinomial(Node& n) {
  require_float(n.input(0));
  require_rank(n.input(0), 2, "the input");
  const DType dtype = drawn_type(n, DType::kInt32);
  if (dtype != DType::kInt32 && dtype != DType::kInt64)
    fail("the classes must be int32 or int64, not {}", name_of(dtype));
  const Value logits = cast(n.input(0), DType::kFloat64);
  const Value shares = seeded_draw(n, {logits.extent(0), n.integer("sample_size", 1)});
  return cast(classes_drawn(exp(logits - reduce(ReduceKind::kMax, logits, {1})), shares), dtype);
}

Values dropout(Node& n) {
  const Value x = n.input(0);
  n.ignore({"ratio", "seed"});
  if (n.opset() >= 12) {
    const Value ratio = n.optional_input(1);
    if (const Value training = n.optional_input(2)) {
      const Value idle = ~scalar_of(training, "training_mode");
      require_everywhere(ratio ? idle | equals(scalar_of(ratio, "the ratio"), 0) : idle,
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
