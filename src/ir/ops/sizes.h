// Constants, and the ways between sizes and tensors.
#pragma once

#include <optional>

#include "ir/op.h"

namespace ferrule::ir {

struct Constant final : Op {
  Tensor tensor;

  std::string_view name() const override { return "constant"; }
  std::string attributes() const override;
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
};

/// The most elements that a Sizes holds.
inline constexpr int64_t kMaxKnownSizes = 64;

/// A small integer or bool tensor whose elements are sizes. Arithmetic on it folds into its formulas.
struct Sizes final : Op {
  Shape elements;
  Type type;

  std::string_view name() const override { return "sizes"; }
  std::string attributes() const override { return type.to_string(); }
  Shape sizes() const override { return elements; }
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
};

/// Binds a new dimension to its input's one int64 element. Its output serves only to find an equal node.
struct ReadSize final : Op {
  Size dimension;

  std::string_view name() const override { return "read_size"; }
  std::string attributes() const override;
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
  bool has_effect() const override { return true; }
};

/// Fails the call if `condition` is 0. Each kPlaceholder in the message stands for the next of `values`.
struct Check final : Op {
  static constexpr char kPlaceholder = '\1';

  Size condition;
  std::string message;
  Shape values;

  std::string_view name() const override { return "check"; }
  Shape sizes() const override { return {condition}; }
  std::vector<Type> infer(const Values& /*inputs*/, Builder& /*builder*/) const override { return {}; }
  bool has_effect() const override { return true; }
};

/// 0, 1, ..., count - 1, as int64.
struct Iota final : Op {
  Size count;

  std::string_view name() const override { return "iota"; }
  Shape sizes() const override { return {count}; }
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
};

Value iota(Builder& builder, const Size& count);

/// A tensor of the given elements, in row-major order; a constant if they all are.
Value sizes_tensor(Builder& builder, const Shape& elements, const std::vector<int64_t>& shape,
                   DType dtype = DType::kInt64);
Value size_scalar(Builder& builder, const Size& size, DType dtype = DType::kInt64);
Value shape_of(Value x);

/// The elements of a small integer or bool tensor, if they are constants or formulas.
std::optional<Shape> known_sizes(Value x);
/// The elements of an integer or bool tensor of fixed shape. Unknown ones become dimensions, read at run
/// time; a call then fails if one lies outside `range`.
Shape to_sizes(Value x, Range range = {});

/// The one value that fills a constant, if there is such.
std::optional<double> uniform_value(Value x);

}  // namespace ferrule::ir
