// What is known of all the elements in a part of a tensor.
#pragma once

#include <vector>

#include "base/kinds.h"
#include "ir/builder.h"

namespace ferrule::batching {

struct Filler {
  enum class Kind : uint8_t {
    kUnknown,
    kExactly,
    /// `number`, which is far below 0, plus something of ordinary size.
    kLowered,
  };

  static Filler exactly(double number) { return {Kind::kExactly, number}; }

  bool is(double wanted) const { return kind == Kind::kExactly && number == wanted; }
  /// Whether it is so far below ordinary values that a softmax takes no notice of it.
  bool hides() const;

  Kind kind = Kind::kUnknown;
  double number = 0;
};

/// For an elementwise node.
Filler apply(const ir::Node& node, const std::vector<Filler>& operands, const ir::Evaluator& evaluator);

bool is_neutral(const Filler& filler, ReduceKind kind, DType dtype);

}  // namespace ferrule::batching
