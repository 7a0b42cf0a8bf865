#pragma once

#include <functional>
#include <vector>

#include "ir/ops.h"

namespace ferrule::passes {

class Rewriter;

/// Looks at one node, whose inputs are already rewritten. It returns a value to take the place of the node's
/// output, or an absent one. What it builds goes right after the node.
using Rule = std::function<ir::Value(Rewriter& rewriter, const ir::Node& node)>;

/// Applies a rule to each node once, in order, and then removes what is no longer used.
void rewrite(ir::Graph& graph, const ir::Evaluator& evaluator, const Rule& rule);

/// Removes nodes that nothing needs, and frees the constants that only they used.
void remove_dead_nodes(ir::Graph& graph);

/// By value: how many inputs and results it is.
std::vector<int> count_uses(const ir::Graph& graph);

class Rewriter {
 public:
  /// As counted when the pass began, so it tells whether a rewrite pays, never whether it is right.
  bool has_one_use(ir::Value value) const { return value.id() >= uses_.size() || uses_[value.id()] <= 1; }

  /// Later nodes get `better`, which has the same type and, at run time, the same shape.
  void replace(ir::Value old, ir::Value better);

  ir::Builder& builder() { return builder_; }

 private:
  friend void rewrite(ir::Graph& graph, const ir::Evaluator& evaluator, const Rule& rule);

  Rewriter(ir::Graph& graph, const ir::Evaluator& evaluator, const Rule& rule);
  ir::Values visit(const std::vector<ir::Node*>& nodes, ir::Values results);
  void update(ir::Values& values) const;

  ir::Builder builder_;
  const Rule& rule_;
  std::vector<int> uses_;
  ir::Values replacements_;
};

/// Has `change` rebuild the value behind the transposes at the end of `y`, and transposes what it gives in
/// the same way. Absent if it gives nothing, or if something else uses one of those values.
ir::Value through_transposes(Rewriter& rewriter, ir::Value y,
                             const std::function<ir::Value(ir::Value)>& change);

}  // namespace ferrule::passes
