#include "batching/single.h"

#include <algorithm>
#include <map>

#include "batching/refusal.h"
#include "batching/uniform.h"
#include "ir/ops.h"

namespace ferrule::batching {

using namespace ir;

namespace {

Substitution with_one_row(const Guess& guess, const Size& length) {
  Substitution sizes(guess.length->as_dimension()->id, length);
  if (!guess.batch.is_constant()) sizes.set(guess.batch.as_dimension()->id, 1);
  return sizes;
}

/// The length up to which the model's checks hold, as a table of positions has one. Knowing it turns sizes
/// such as min(length, 512) into the length.
int64_t longest_length(const Graph& graph, Guess guess) {
  std::vector<std::pair<const Node*, Size>> checks;
  for (const Node* node : graph.body.nodes) {
    if (const auto* check = node->as<Check>()) checks.emplace_back(node, guess.unify(check->condition));
  }
  const auto first_failure = [&](int64_t length) -> const Node* {
    Substitution sizes = with_one_row(guess, length);
    const auto found =
        std::ranges::find_if(checks, [&](const auto& check) { return sizes(check.second) == 0; });
    return found != checks.end() ? found->first : nullptr;
  };
  if (const Node* node = first_failure(1)) refuse(*node, "does not take one sequence of any length");

  constexpr int64_t kBeyondTables = 1 << 20;
  const int64_t bound = guess.length->range().max;
  int64_t taken = 1;
  int64_t refused = std::min(bound, kBeyondTables);
  const Node* failure = first_failure(refused);
  if (failure == nullptr) return bound;
  while (refused - taken > 1) {
    const int64_t middle = taken + (refused - taken) / 2;
    (first_failure(middle) == nullptr ? taken : refused) = middle;
  }
  if (taken == 1) refuse(*failure, "does not take one sequence of any length");
  return taken;
}

class SingleCopier {
 public:
  SingleCopier(Builder& builder, Substitution unify, Substitution specialise)
      : builder_(builder), unify_(std::move(unify)), specialise_(std::move(specialise)) {}

  Shape shape_of(Value x) { return specialise_(unify_(x.shape())); }
  void define(Value original, Value copy) { copies_[original.id()] = copy; }

  Value copy_of(Value x) {
    if (!x) return x;
    Value& copy = copies_[x.id()];
    if (!copy) copy = builder_.constant(*x.constant());
    return copy;
  }

  void copy(const Block& block) {
    for (const Node* node : block.nodes) {
      Values inputs;
      for (const Value input : node->inputs) inputs.push_back(copy_of(input));
      const Values outputs = copy(*node, inputs);
      for (size_t i = 0; i < outputs.size(); ++i) define(node->outputs[i], outputs[i]);
    }
  }

 private:
  Values copy(const Node& node, const Values& inputs) {
    if (node.as<If>() != nullptr && inputs[0].constant() != nullptr) return take_branch(node, inputs[0]);
    if (!node.regions.empty()) refuse(node, "branches or loops");
    if (node.as<ReadSize>() != nullptr) refuse(node, "takes a size from data");
    builder_.set_origin(node.origin);
    Node copy{unify_(node)};
    copy.op = specialise_(copy);
    if (const auto* check = copy.as<Check>(); check != nullptr && check->condition.range().min > 0) return {};
    if (const auto* sizes = copy.as<Sizes>())
      return {
          sizes_tensor(builder_, sizes->elements, *constant_extents(sizes->type.shape), sizes->type.dtype)};
    try {
      return builder_.add(copy.op, inputs);
    } catch (const Error& error) {
      refuse(node, fmt::format("does not take one sequence: {}", error.what()));
    }
  }

  Values take_branch(const Node& node, Value condition) {
    const Block& branch = node.regions[condition.constant()->integers()[0] != 0 ? 0 : 1];
    copy(branch);
    Values results;
    for (size_t i = 0; i < branch.results.size(); ++i) {
      const Value result = results.emplace_back(copy_of(branch.results[i]));
      for (int axis = 0; axis < result.rank(); ++axis) {
        const Size& extent = node.outputs[i].extent(axis);
        if (std::ranges::count(node.as<If>()->new_dimensions, extent) > 0)
          specialise_.set(extent.as_dimension()->id, result.extent(axis));
      }
    }
    return results;
  }

  Builder& builder_;
  Substitution unify_;
  Substitution specialise_;
  std::map<size_t, Value> copies_;
};

}  // namespace

Single for_one_sequence(const Graph& graph, const Guess& guess, std::optional<size_t> full_mask,
                        const Evaluator& evaluator) {
  Dimension length = *guess.length->as_dimension();
  length.range = {1, longest_length(graph, guess)};
  Single single{std::make_unique<Graph>(), Size(length)};
  Graph& copy = *single.graph;
  copy.name = graph.name;
  copy.needs_denormals = graph.needs_denormals;
  copy.share_dimensions_with(graph);
  {
    Builder builder(copy, evaluator);
    SingleCopier copier(builder, guess.unify, with_one_row(guess, single.length));
    for (size_t i = 0; i < graph.body.parameters.size(); ++i) {
      const Value original = graph.body.parameters[i];
      const Value input = copy.add_input(graph.input_names[i], {original.dtype(), copier.shape_of(original)});
      copier.define(original, i == full_mask ? full(builder, input.shape(), 1, input.dtype()) : input);
    }
    copier.copy(graph.body);
    for (size_t i = 0; i < graph.body.results.size(); ++i)
      copy.add_output(graph.output_names[i], copier.copy_of(graph.body.results[i]));
  }
  passes::rewrite(copy, evaluator, fold_uniform);
  return single;
}

int token_axis(Value x, const Size& length) {
  int found = -1;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!depends_on(x.extent(axis), length)) continue;
    if (found >= 0 || x.extent(axis) != length) return -1;
    found = axis;
  }
  return found;
}

}  // namespace ferrule::batching
