// Sorts the nodes of one sequence's graph into those that can take all of a pack's tokens at once, and those
// that must run for each sequence.
#pragma once

#include <vector>

#include "batching/single.h"

namespace ferrule::batching {

class Stages {
 public:
  /// The same for every sequence, and computed once.
  static constexpr int kShared = -1;
  /// A shared value repeated to the length, which costs nothing to make where it is needed.
  static constexpr int kRepeated = -2;

  /// Throws if too little of the work acts on tokens for packing to pay.
  Stages(const Single& single, const std::vector<PortAxes>& inputs);

  /// Stages alternate. The first acts on tokens, and has the shared nodes too.
  static bool is_for_each_sequence(int stage) { return stage > 0 && stage % 2 == 1; }
  const std::vector<std::vector<const ir::Node*>>& nodes() const { return nodes_; }

  int stage_of(ir::Value x) const { return stages_[x.id()]; }
  bool is_needed_later(ir::Value x) const { return needed_later_[x.id()]; }
  /// Whether it is attention that a PackedAttention can do. Such a node is in a stage that acts on tokens.
  bool has_packed_kernel(const ir::Node& node) const;

 private:
  int choose(const ir::Node& node) const;
  bool acts_on_tokens(const ir::Node& node) const;
  void require_gain() const;

  ir::Size length_;
  std::vector<int> stages_;
  std::vector<bool> needed_later_;
  std::vector<std::vector<const ir::Node*>> nodes_;
};

}  // namespace ferrule::batching
