// Sequences of tensors. The IR has none, so each is a list of values or is packed into one or two.
#pragma once

#include <optional>
#include <vector>

#include "import/onnx/node.h"

namespace ferrule::onnx {

/// The most elements, or passes of a loop, that are spelled out where they could be left to run time.
inline constexpr int64_t kMostSpelledOut = 64;

/// What the elements of a packed sequence have in common.
struct Packing {
  DType dtype = DType::kNone;
  /// Nothing for an axis along which they may differ.
  std::vector<std::optional<Size>> extents;
  /// One such axis, which each element stores outermost, so that joining them along it moves nothing. -1 if
  /// there is none.
  int lead = -1;

  bool is_ragged() const { return lead >= 0; }
  /// Lets the elements differ along an axis.
  void vary(size_t axis);
  /// Makes room for the elements of `other` too. Throws ir::BranchRanksDiffer if their ranks differ.
  void widen(const Packing& other);

  friend bool operator==(const Packing&, const Packing&) = default;
};

struct Sequence {
  /// `rows` holds the elements along its first axis.
  static Sequence stacked(Value rows);
  /// The parts of `x` along an axis, from the length of each and their running totals.
  static Sequence split(Value x, int axis, Value lengths, Value ends);

  bool is_listed() const { return !data; }
  Size length() const;
  /// Its length, if that is known and a list of it would be short, or it is a list already.
  std::optional<int64_t> listable_length() const;
  /// Nothing for an empty list.
  std::optional<Packing> find_packing() const;

  /// Unless it is packed.
  Values elements;
  Packing packing;
  /// The stacked elements, or if they are ragged, all their numbers in a row.
  Value data;
  /// If they are ragged, a row for each: where it ends in `data`, and then its shape.
  Value table;
};

/// `packing` must have room for its elements.
Sequence pack(ir::Builder& builder, const Sequence& sequence, const Packing& packing);

// A position is an integer scalar. A negative one counts from the end, and one out of range fails the call.
Value element_at(const Sequence& sequence, Value position);
/// With no position, at the end.
Sequence with_element(const Sequence& sequence, Value element, Value position = {});
Sequence without_element(const Sequence& sequence, Value position);

Value concatenated(const Sequence& sequence, int64_t axis);
/// `axis` counts in the result.
Value stacked_along(const Sequence& sequence, int64_t axis);

}  // namespace ferrule::onnx
