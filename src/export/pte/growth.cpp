#include "export/pte/growth.h"

#include <algorithm>

#include "ir/ops.h"

namespace ferrule::pte_export {
namespace {

/// Whether result `index` of a loop's body is the number of passes that have been made, or more.
bool counts_passes(const ir::Node& loop, size_t index) {
  const ir::Block& body = loop.regions.front();
  const ir::Value next = body.results[index];
  const auto* sum = next.made_by<ir::Binary>();
  if (sum == nullptr || sum->kind != BinaryKind::kAdd || next.dtype() != DType::kInt64) return false;
  const ir::Values& terms = next.node()->inputs;
  return terms[0].is(body.parameters[index]) && uniform_value(terms[1]) == 1.0 &&
         uniform_value(loop.inputs[index]).value_or(-1) >= 0;
}

class GrowthFinder {
 public:
  ir::Substitution find(const ir::Block& block) && {
    visit(block);
    return std::move(bounds_);
  }

 private:
  int64_t most(const ir::Size& size) { return std::max<int64_t>(bounds_(size).range().max, 0); }

  /// Calls `action(dimension, output, axis)` for each extent that the node brings in.
  template <class Action>
  static void for_each_new_extent(const ir::Node& node, const ir::Shape& fresh, const Action& action) {
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      for (int axis = 0; axis < node.outputs[i].rank(); ++axis) {
        const ir::Size& extent = node.outputs[i].extent(axis);
        if (std::ranges::count(fresh, extent) > 0) action(*extent.as_dimension(), i, axis);
      }
    }
  }

  void set(ir::Dimension dimension, int64_t bound) {
    dimension.range.max = std::min(dimension.range.max, bound);
    bounds_.set(dimension.id, ir::Size(dimension));
  }

  void visit(const ir::Block& block) {
    for (const ir::Node* node : block.nodes) {
      --patience_;
      if (const auto* loop = node->as<ir::Loop>()) visit_loop(*node, loop->new_dimensions);
      if (const auto* branch = node->as<ir::If>()) visit_branch(*node, branch->new_dimensions);
    }
  }

  void visit_branch(const ir::Node& node, const ir::Shape& fresh) {
    for (const ir::Block& region : node.regions) visit(region);
    for_each_new_extent(node, fresh, [&](const ir::Dimension& dimension, size_t i, int axis) {
      set(dimension, std::max(most(node.regions[0].results[i].extent(axis)),
                              most(node.regions[1].results[i].extent(axis))));
    });
  }

  /// Makes pass after pass on the bounds alone. The last only sizes the body for the bounds that were found.
  void visit_loop(const ir::Node& node, const ir::Shape& fresh) {
    const ir::Block& body = node.regions.front();
    std::map<int, int64_t> largest;
    for_each_new_extent(node, fresh, [&](const ir::Dimension& dimension, size_t i, int axis) {
      largest[dimension.id] = most(node.inputs[i].extent(axis));
    });
    constexpr int64_t kMostUnlimitedPasses = 64;
    int64_t limit = kInt64Max;
    for (int64_t passes = 0;; ++passes) {
      const bool gives_up = --patience_ < 0 || (passes > kMostUnlimitedPasses && limit == kInt64Max);
      for (const ir::Size& each : fresh)
        set(*each.as_dimension(), gives_up ? kInt64Max : largest[each.as_dimension()->id]);
      visit(body);
      limit = most_passes(node, body.results.front());
      if (gives_up || passes >= limit) return;
      const std::map<int, int64_t> before = largest;
      for_each_new_extent(node, fresh, [&](const ir::Dimension& dimension, size_t i, int axis) {
        largest[dimension.id] = std::max(largest[dimension.id], most(body.results[i].extent(axis)));
      });
      if (largest == before) return;
    }
  }

  /// From a condition that needs a counter to be under a limit. A chain of conjunctions may be as long as the
  /// model, so this does not recurse.
  int64_t most_passes(const ir::Node& loop, ir::Value condition) {
    int64_t passes = kInt64Max;
    for (ir::Values needed{condition}; !needed.empty();) {
      const ir::Value part = needed.back();
      needed.pop_back();
      const auto* both = part.made_by<ir::Binary>();
      if (both == nullptr || both->kind != BinaryKind::kAnd) {
        passes = std::min(passes, counter_limit(loop, part));
      } else if (--patience_ >= 0) {
        needed.insert(needed.end(), part.node()->inputs.begin(), part.node()->inputs.end());
      }
    }
    return passes;
  }

  int64_t counter_limit(const ir::Node& loop, ir::Value condition) {
    const auto* test = condition.made_by<ir::Compare>();
    if (test == nullptr || test->kind != CompareKind::kLess) return kInt64Max;
    const std::optional<ir::Shape> limit = known_sizes(condition.node()->input(1));
    const ir::Values& results = loop.regions.front().results;
    for (size_t i = 0; limit && limit->size() == 1 && i < results.size(); ++i) {
      if (results[i].is(condition.node()->input(0)) && counts_passes(loop, i))
        return std::max<int64_t>(most(limit->front()), 1);
    }
    return kInt64Max;
  }

  ir::Substitution bounds_;
  /// In nodes visited, which keeps an export's time in check where limits are large.
  int64_t patience_ = 2'000'000;
};

}  // namespace

ir::Substitution bound_growth(const ir::Graph& graph) { return GrowthFinder().find(graph.body); }

}  // namespace ferrule::pte_export
