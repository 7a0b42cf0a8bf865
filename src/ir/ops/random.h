// Random numbers. An importer builds a Draw, and compile/random_keys.h turns it into a Random.
#pragma once

#include "ir/op.h"

namespace ferrule::ir {

/// Float32 draws that follow from the input, an int64 vector, alone. They are uniform in [0, 1), or with
/// `normal` of mean 0 and deviation 1.
struct Random final : Op {
  Shape shape;
  bool normal = false;

  std::string_view name() const override { return "random"; }
  std::string attributes() const override { return normal ? "normal" : "uniform"; }
  Shape sizes() const override { return shape; }
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
};

/// A Random with no input, whose draws are new each time that it runs.
struct Draw final : Op {
  Random random;
  int64_t seed = 0;
  /// Unique within the graph, so that no two are taken for the same.
  size_t serial = 0;

  std::string_view name() const override { return "draw"; }
  std::string attributes() const override;
  Shape sizes() const override { return random.shape; }
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override {
    return random.infer(inputs, builder);
  }
  bool has_effect() const override { return true; }
};

Value draw(Builder& builder, Shape shape, bool normal, int64_t seed);

}  // namespace ferrule::ir
