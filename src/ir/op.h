#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace ferrule::ir {

/// A sliding window along one axis. Tap t of output o reads input o * stride + t * dilation - pad_before.
struct Window {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  Size pad_before;
  Size pad_after;
  /// How many outputs there are, where that is not to follow from the input's extent. It may be 0, and
  /// whoever sets it sees to it that the input holds their taps.
  std::optional<Size> count;

  /// How many inputs lie between the first tap and the last, both included.
  int64_t span() const { return saturating_add(saturating_mul(size - 1, dilation), 1); }
};

/// What becomes of one axis of one input, in the first output. An axis with no link is opaque.
struct AxisLink {
  enum class Kind {
    kKept,      ///< each position of the output depends on that position of the input alone
    kReduced,   ///< every position is combined; `output_axis` is -1 if the axis is gone
    kWindowed,  ///< by `window`
    kSplit,     ///< into several axes, each with a link
    kMerged,    ///< with other axes, each with a link
  };

  int input = 0;
  int input_axis = 0;
  int output_axis = 0;
  Kind kind = Kind::kKept;
  Window window;
};

using AxisMap = std::vector<AxisLink>;

/// An operator with its attributes. Each is defined in one place, under ir/ops/.
class Op {
 public:
  virtual ~Op() = default;

  virtual std::string_view name() const = 0;
  /// For people. Where two operators of one name print alike here, and have equal sizes(), they are the same.
  virtual std::string attributes() const { return {}; }
  /// The sizes among its attributes.
  virtual Shape sizes() const { return {}; }

  /// The outputs' types. Fails on inputs that cannot fit, and has `builder` check at run time what it cannot
  /// tell.
  virtual std::vector<Type> infer(const Values& inputs, Builder& builder) const = 0;
  /// A simpler way to the single output, such as an input that passes unchanged; else an absent value.
  virtual Value simplify(const Values& /*inputs*/) const { return {}; }
  /// Whether the output's elements are copies of this input's, picked without regard to their values.
  virtual bool only_moves(size_t /*input*/) const { return false; }
  /// Whether it stays although nothing uses its outputs, and is never folded.
  virtual bool has_effect() const { return false; }

  virtual AxisMap axes(const Node& /*node*/) const { return {}; }
  virtual Size flops(const Node& /*node*/) const { return 0; }
  /// A composite builds its outputs from simpler operators. A primitive returns nothing.
  virtual Values decompose(const Node& /*node*/) const { return {}; }
};

/// Links each axis of an input to the output's, aligned at the last axis, except for those that are
/// broadcast.
void keep_axes(AxisMap& map, const Node& node, int input, const std::vector<int>& except = {});

}  // namespace ferrule::ir
