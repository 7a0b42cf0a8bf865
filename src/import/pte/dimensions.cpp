#include "import/pte/dimensions.h"

#include <algorithm>

#include "ir/ops/control.h"
#include "ir/ops/sizes.h"
#include "ir/substitution.h"

namespace ferrule::pte {
namespace {

class DimensionFinder {
 public:
  DimensionFinder(const std::vector<BoundedInput>& inputs, const Trial& trial)
      : inputs_(inputs), trial_(trial) {
    for (const BoundedInput& input : inputs) {
      for (size_t i = 0; i < input.largest.size(); ++i) {
        const int64_t largest = input.largest[i];
        axes_.push_back({input.axis_names[i], largest, axes_.size(), input.is_dynamic && largest > 1});
      }
    }
  }

  Signature find() {
    if (std::ranges::any_of(axes_, &Axis::varies) && !settle()) guess_fixed_axes();
    Signature signature;
    size_t next = 0;
    for (const BoundedInput& input : inputs_) {
      std::vector<Extent> shape;
      while (shape.size() < input.largest.size()) {
        const Axis& axis = axes_[axes_[next++].leader];
        shape.push_back(axis.varies ? Extent(axis.name) : Extent(axis.largest));
        if (axis.varies) signature.bounds[axis.name] = {0, axis.largest};
      }
      signature.inputs.push_back({input.name, input.dtype, {}, shape});
    }
    return signature;
  }

 private:
  struct Axis {
    std::string name;
    int64_t largest = 0;
    /// The first axis of those that equal it, which speaks for them.
    size_t leader = 0;
    bool varies = false;
  };

  /// Builds the method until that teaches nothing more. Returns whether it can be built.
  bool settle() {
    for (;;) {
      ir::Graph graph;
      ir::Builder builder(graph);
      has_learnt_ = false;
      size_t seen = 0;
      const auto goes_on = [&] {
        for (; seen < graph.body.nodes.size() && !has_learnt_; ++seen)
          learn_from(*graph.body.nodes[seen], graph);
        return !has_learnt_;
      };
      bool is_built = true;
      try {
        trial_(builder, add_inputs(graph), goes_on);
      } catch (const Error& error) {
        if (error.code() == FERRULE_CANCELLED || error.code() == FERRULE_PAST_LIMIT) throw;
        is_built = false;
      }
      if (goes_on()) return is_built;
    }
  }

  /// Some operator needs to know a size. This fixes axes from the last until it does, and frees the others
  /// again. If that does not help, the real build reports the error.
  void guess_fixed_axes() {
    std::vector<Axis> known = axes_;
    for (size_t first = known.size(); first-- > 0;) {
      if (!known[first].varies || known[first].leader != first) continue;
      axes_[first].varies = false;
      if (!settle()) continue;
      known[first].varies = false;
      axes_ = known;
      if (!settle()) guess_fixed_axes();
      return;
    }
    axes_ = known;
  }

  ir::Values add_inputs(ir::Graph& graph) {
    axis_of_.clear();
    ir::Shape sizes;
    for (const Axis& axis : axes_) {
      if (axis.leader < sizes.size()) {
        sizes.push_back(ir::Size(sizes[axis.leader]));
      } else {
        sizes.push_back(axis.varies ? graph.new_dimension(axis.name, {1, axis.largest}) : axis.largest);
        if (axis.varies) axis_of_[sizes.back().as_dimension()->id] = axis.leader;
      }
    }
    ir::Values values;
    auto next = sizes.begin();
    for (const BoundedInput& input : inputs_) {
      values.push_back(graph.add_input(input.name, {input.dtype, {next, next + std::ssize(input.largest)}}));
      next += std::ssize(input.largest);
    }
    return values;
  }

  /// What a branch requires may not be needed of all inputs.
  void learn_from(const ir::Node& node, ir::Graph& graph) {
    if (const auto* check = node.as<ir::Check>()) learn_from(check->condition, graph);
    if (node.as<ir::Loop>() == nullptr) return;
    for (const ir::Node* inner : node.regions[0].nodes) learn_from(*inner, graph);
  }

  /// Of alternatives, such as that an extent is another or is 1, the one that holds at the largest shapes is
  /// the one that the exporter assumed.
  void learn_from(const ir::Size& condition, ir::Graph& graph) {
    const ir::Atom* atom = condition.as_atom();
    if (has_learnt_ || atom == nullptr || at_largest()(condition) != 1) return;
    if (atom->kind == ir::AtomKind::kEqual)
      return learn_equation(atom->operands[0] - atom->operands[1], graph);
    const auto may_hold = [&](const ir::Size& operand) { return at_largest()(operand) != 0; };
    if (atom->kind == ir::AtomKind::kMin ||
        (atom->kind == ir::AtomKind::kMax && std::ranges::count_if(atom->operands, may_hold) == 1)) {
      for (const ir::Size& operand : atom->operands) learn_from(operand, graph);
    }
  }

  void learn_equation(const ir::Size& difference, ir::Graph& graph) {
    std::vector<ir::Dimension> involved;
    collect_dimensions(difference, involved);
    std::erase_if(involved, [&](const ir::Dimension& each) {
      return !axis_of_.contains(each.id) || at_largest({each})(difference) == 0;
    });
    const ir::Size rest = at_largest(involved)(difference);
    for (const ir::Dimension& each : involved) {
      ir::Substitution smaller(each.id, graph.new_dimension("", {1, each.range.max - 1}));
      if (equal(smaller(rest), 0) != 0) continue;
      axes_[axis_of_[each.id]].varies = false;
      has_learnt_ = true;
    }
    if (has_learnt_ || involved.size() != 2 || involved[0].range.max != involved[1].range.max ||
        ir::Substitution(involved[0].id, ir::Size(involved[1]))(rest) != 0)
      return;
    const size_t kept = std::min(axis_of_[involved[0].id], axis_of_[involved[1].id]);
    const size_t joined = std::max(axis_of_[involved[0].id], axis_of_[involved[1].id]);
    for (Axis& axis : axes_) axis.leader = axis.leader == joined ? kept : axis.leader;
    has_learnt_ = true;
  }

  ir::Substitution at_largest(const std::vector<ir::Dimension>& except = {}) const {
    ir::Substitution substitution;
    for (const auto& [id, axis] : axis_of_) {
      if (std::ranges::count(except, id, &ir::Dimension::id) == 0) substitution.set(id, axes_[axis].largest);
    }
    return substitution;
  }

  const std::vector<BoundedInput>& inputs_;
  const Trial& trial_;
  /// Of all inputs, in order.
  std::vector<Axis> axes_;
  /// By the id of a dimension in the current trial.
  std::map<int, size_t> axis_of_;
  bool has_learnt_ = false;
};

}  // namespace

Signature infer_signature(const std::vector<BoundedInput>& inputs, const Trial& trial) {
  return DimensionFinder(inputs, trial).find();
}

}  // namespace ferrule::pte
