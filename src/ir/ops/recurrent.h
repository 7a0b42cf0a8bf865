#pragma once

#include <functional>

#include "base/kinds.h"
#include "ir/ops/elementwise.h"

namespace ferrule::ir {

/// ONNX's LSTM, GRU and RNN in time-major layout, with R directions, G gates and H units.
/// Outputs: y [T, R, B, H], the last h [R, B, H], and for an LSTM the last c.
struct Recurrent final : Op {
  /// All but the first three are optional.
  enum Input : size_t {
    kX,          ///< [T, B, I]
    kWeights,    ///< [R, G * H, I]
    kFeedback,   ///< [R, G * H, H]
    kBias,       ///< [R, 2 * G * H]
    kLengths,    ///< [B], int32
    kFirstH,     ///< [R, B, H]
    kFirstC,     ///< [R, B, H]
    kPeepholes,  ///< [R, 3 * H]
    kInputCount,
  };

  CellKind cell = CellKind::kLstm;
  Direction direction = Direction::kForward;
  /// For each direction: three for an LSTM, two for a GRU, one for a simple cell.
  std::vector<Function> activations;
  /// 0 means no bound.
  float clip = 0;
  bool linear_before_reset = false;
  bool couple_input_forget = false;

  int64_t directions() const { return direction == Direction::kBoth ? 2 : 1; }

  std::string_view name() const override { return "recurrent"; }
  std::string attributes() const override;
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
  AxisMap axes(const Node& node) const override;
  Size flops(const Node& node) const override;
  Values decompose(const Node& node) const override;
};

Values recurrent(Values inputs, const Recurrent& attributes);

/// Stands for the entry of `activations` with that index.
using Activate = std::function<Value(size_t index, Value x)>;

/// The same layer as a loop over primitives, for activations that a Function cannot express.
Values recurrent_loop(Values inputs, const Recurrent& attributes, const Activate& activate);

}  // namespace ferrule::ir
