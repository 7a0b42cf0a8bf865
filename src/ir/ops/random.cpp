#include "ir/ops/random.h"

#include "ir/builder.h"

namespace ferrule::ir {

std::vector<Type> Random::infer(const Values& /*inputs*/, Builder& builder) const {
  for (const Size& extent : shape) builder.require_nonnegative(extent, "cannot draw {} numbers", {extent});
  return {{DType::kFloat32, shape}};
}

std::string Draw::attributes() const {
  return fmt::format("{} seed={} serial={}", random.attributes(), seed, serial);
}

Value draw(Builder& builder, Shape shape, bool normal, int64_t seed) {
  Draw op;
  op.random.shape = std::move(shape);
  op.random.normal = normal;
  op.seed = seed;
  op.serial = builder.graph().value_count();
  return builder.add_one(std::move(op), {});
}

}  // namespace ferrule::ir
