#include "import/ties.h"

#include <algorithm>
#include <set>

#include "ir/ops.h"

namespace ferrule {
namespace {

/// Calls `visit(InputAxis, Dimension)` for each axis of an input that is not fixed.
template <class Visit>
void for_each_open_axis(const ir::Graph& graph, const Visit& visit) {
  for (size_t input = 0; input < graph.input_names.size(); ++input) {
    const ir::Shape& shape = graph.body.parameters[input].shape();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (const ir::Dimension* dimension = shape[axis].as_dimension())
        visit(InputAxis{graph.input_names[input], axis}, *dimension);
    }
  }
}

/// Exporters put a guard against NaN, a cast or a reshape between the softmax and the product.
bool is_from_softmax(ir::Value weights, int steps_left = 4) {
  if (weights.made_by<ir::Softmax>() != nullptr) return true;
  const bool passes_on = weights.made_by<ir::Select>() != nullptr || weights.made_by<ir::Cast>() != nullptr ||
                         weights.made_by<ir::Reshape>() != nullptr;
  return passes_on && steps_left > 0 && std::ranges::any_of(weights.node()->inputs, [&](ir::Value input) {
           return is_from_softmax(input, steps_left - 1);
         });
}

bool has_attention(const ir::Graph& graph) {
  bool found = false;
  for_each_node(graph.body, [&](const ir::Node& node) {
    const bool mixes = node.as<ir::MatMul>() != nullptr && is_from_softmax(node.input(0)) &&
                       node.input(1).constant() == nullptr;
    found = found || mixes || node.as<ir::Attention>() != nullptr;
  });
  return found;
}

/// Sets of the inputs' dimensions, each known by the id of one member.
class DimensionSets {
 public:
  explicit DimensionSets(const ir::Graph& graph) {
    for_each_open_axis(
        graph, [&](const InputAxis& /*axis*/, const ir::Dimension& each) { leaders_[each.id] = each.id; });
  }

  int leader(int id) const { return leaders_.at(id); }
  bool has_joined() const { return has_joined_; }

  /// Where a call would fail unless two dimensions are equal.
  void join_required(const ir::Size& condition) {
    const ir::Atom* atom = condition.as_atom();
    if (atom == nullptr || atom->kind != ir::AtomKind::kEqual) return;
    if (std::ranges::all_of(atom->operands, &ir::Size::as_dimension)) join_sides(*atom);
  }

  /// Wherever two sizes are compared that would be equal if names told the truth.
  void join_compared(const ir::Size& condition) {
    std::set<Digest> seen;
    join_compared(condition, seen);
  }

 private:
  /// Formulas share their parts, so there can be exponentially many ways to one.
  void join_compared(const ir::Size& condition, std::set<Digest>& seen) {
    for (const ir::Term& term : condition.terms()) {
      for (const auto& atom : term.factors) {
        if (atom->kind == ir::AtomKind::kEqual) {
          // Dimensions of one name have one typical value.
          if (atom->operands[0].typical() == atom->operands[1].typical()) join_sides(*atom);
        } else if (atom->kind == ir::AtomKind::kMin || atom->kind == ir::AtomKind::kMax) {
          if (!seen.insert(atom->digest).second) continue;
          for (const ir::Size& operand : atom->operands) join_compared(operand, seen);
        }
      }
    }
  }

  std::map<std::string, std::set<int>> sets_by_name(const ir::Size& size) const {
    std::vector<ir::Dimension> dimensions;
    collect_dimensions(size, dimensions);
    std::map<std::string, std::set<int>> sets;
    for (const ir::Dimension& dimension : dimensions) {
      if (leaders_.contains(dimension.id)) sets[dimension.name].insert(leader(dimension.id));
    }
    return sets;
  }

  void join_sides(const ir::Atom& equality) {
    auto right = sets_by_name(equality.operands[1]);
    for (const auto& [name, left] : sets_by_name(equality.operands[0])) {
      // A size made of two namesakes, such as the shorter of them, does not say that they are equal.
      if (left.size() != 1 || right[name].size() != 1 || left == right[name]) continue;
      for (auto& entry : leaders_) {
        if (right[name].contains(entry.second)) entry.second = *left.begin();
      }
      has_joined_ = true;
    }
  }

  std::map<int, int> leaders_;
  bool has_joined_ = false;
};

}  // namespace

// Sizes that meet only in a broadcast stay apart, so that one of them may be 1. But attention is fused only
// where its mask is known to fit its scores, so in a model that has any, those are joined too.
bool find_ties(const ir::Graph& graph, Ties& ties) {
  DimensionSets sets(graph);
  if (has_attention(graph)) {
    for_each_node(graph.body, [&](const ir::Node& node) {
      if (const auto* check = node.as<ir::Check>()) sets.join_compared(check->condition);
    });
  } else {
    for (const ir::Node* node : graph.body.nodes) {
      if (const auto* check = node->as<ir::Check>()) sets.join_required(check->condition);
    }
  }
  for_each_open_axis(
      graph, [&](const InputAxis& axis, const ir::Dimension& each) { ties[axis] = sets.leader(each.id); });
  return sets.has_joined();
}

bool has_namesakes(const ir::Graph& graph) {
  std::map<std::string, int> ids;
  bool found = false;
  for_each_open_axis(graph, [&](const InputAxis& /*axis*/, const ir::Dimension& each) {
    found = ids.try_emplace(each.name, each.id).first->second != each.id || found;
  });
  return found;
}

}  // namespace ferrule
