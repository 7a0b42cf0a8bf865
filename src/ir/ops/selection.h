// Operators that rank elements, or choose among them by their values. NaN is larger than every number.
#pragma once

#include "ir/op.h"

namespace ferrule::ir {

/// The `count` largest or smallest elements along an axis, best first, and their int64 places. Of equals the
/// earlier comes first.
struct TopK final : Op {
  int axis = 0;
  Size count;
  bool smallest = false;

  std::string_view name() const override { return "top_k"; }
  std::string attributes() const override;
  Shape sizes() const override { return {count}; }
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
  AxisMap axes(const Node& node) const override;
  Size flops(const Node& node) const override { return product(node.input(0).shape()); }
};

/// The int64 numbers of a matrix's rows, from the least row to the greatest. Equal rows keep their order.
struct SortRows final : Op {
  std::string_view name() const override { return "sort_rows"; }
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
};

/// Takes a bool vector. Gives one as long that begins with the places of the true elements, and their count.
struct FindTrue final : Op {
  std::string_view name() const override { return "find_true"; }
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
};

/// ONNX's NonMaxSuppression. Inputs: boxes [B, N, 4], scores [B, C, N], and as scalars the most boxes for a
/// class, the overlap above which one is dropped, and optionally the score that one must exceed. Gives room
/// for as many rows of batch, class and box as may be chosen, and how many are.
struct Suppress final : Op {
  bool centred_boxes = false;
  /// No class has more boxes chosen.
  Size most;

  std::string_view name() const override { return "suppress"; }
  std::string attributes() const override { return centred_boxes ? "centres" : "corners"; }
  Shape sizes() const override { return {most}; }
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
};

/// The values, then the places.
Values top_k(Value x, int64_t axis, const Size& count, bool smallest);
Value sort_rows(Value x);

// These give just what was found. Its number is a new dimension, which is bounded if the inputs' sizes are.
/// The row-major places of the elements that are not zero.
Value find_true(Value x);
Value suppress(const Values& inputs, bool centred_boxes);

}  // namespace ferrule::ir
