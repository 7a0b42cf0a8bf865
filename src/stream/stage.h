#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <vector>

#include "ir/ops.h"

namespace ferrule::stream {

/// Where time lies in a tensor. A reshape may have merged it with other axes, so the extent of `axis` is
/// outer * positions * inner.
struct Layout {
  int axis = 0;
  ir::Size outer = 1;
  ir::Size inner = 1;

  bool is_merged() const { return outer != 1 || inner != 1; }
  friend bool operator==(const Layout&, const Layout&) = default;
};

/// `positions` for each `samples` of the input, in lowest terms.
struct Rate {
  int64_t positions = 1;
  int64_t samples = 1;

  friend bool operator==(const Rate&, const Rate&) = default;
};

/// Which positions of its sources a stage reads. Step i takes `span` of them from i * stride + shift on, and
/// gives `repeat` positions.
struct Reach {
  /// A negative one is padding, which the stage makes itself.
  int64_t shift = 0;
  int64_t span = 1;
  int64_t stride = 1;
  int64_t repeat = 1;
  /// What the source model adds to the end of a whole signal before it takes its steps. A negative one crops.
  int64_t tail = 0;
  /// How many positions it takes to make the padding.
  int64_t needed = 0;

  int64_t first_read(int64_t step) const { return std::max<int64_t>(step * stride + shift, 0); }
  friend bool operator==(const Reach&, const Reach&) = default;
};

inline constexpr int kNoStage = -1;
/// Operands that are not streamed are followed to their sources by recursion.
inline constexpr int kDeepestOperand = 256;

/// Another stage, or else a value of the source graph that is not streamed, which may be absent.
struct Operand {
  int stage = kNoStage;
  ir::Value value;
};

/// A tensor that grows with the signal, and how its next positions are made. One with no operands is an
/// input.
struct Stage {
  std::shared_ptr<const ir::Origin> origin;
  /// The extent on the time axis means nothing.
  ir::Type type;
  Layout layout;
  Rate rate;
  Reach reach;
  std::vector<Operand> operands;
  /// Makes a piece of the given shape. Each source starts at the first position that is read, and has exactly
  /// those that are, unless steps overlap or skip: then more may follow.
  std::function<ir::Value(const ir::Values& operands, const ir::Shape& shape)> apply;
  /// Instead of `apply`, a layer that recurs along time.
  const ir::Node* recurrent = nullptr;
  /// Whether that layer's state is the model's own, which --state carries from call to call.
  bool has_outer_state = false;
  /// Whether each axis of open size is a batch: it has one dimension, and its entries are treated alike.
  bool has_plain_batches = true;

  ir::Shape shape_with(const ir::Size& positions) const {
    ir::Shape shape = type.shape;
    shape[static_cast<size_t>(layout.axis)] = layout.outer * positions * layout.inner;
    return shape;
  }
};

/// Each comes after its sources.
using Stages = std::vector<Stage>;

/// Calls `visit(size_t)` with each stage that `stage` reads.
template <class Visit>
void for_each_source(const Stage& stage, Visit&& visit) {
  for (const Operand& operand : stage.operands) {
    if (operand.stage != kNoStage) visit(static_cast<size_t>(operand.stage));
  }
}

}  // namespace ferrule::stream
