#include "batching/port_axes.h"

#include <algorithm>
#include <set>

#include "ir/ops.h"
#include "ir/ops/transforms.h"

namespace ferrule::batching {

using namespace ir;

namespace {

Size at_least_one(const Size& extent) {
  if (extent.is_constant()) return extent;
  Dimension dimension = *extent.as_dimension();
  dimension.range.min = std::min(std::max<int64_t>(dimension.range.min, 1), dimension.range.max);
  return Size(dimension);
}

bool are_namesakes(const Size& a, const Size& b) {
  return a == b || (!a.is_constant() && !b.is_constant() && a.as_dimension()->name == b.as_dimension()->name);
}

/// Whether the importer or an exporter made up the name of an input's length.
bool is_nameless_length(const Graph& graph, size_t input) {
  const Dimension* length = graph.body.parameters[input].extent(1).as_dimension();
  return length != nullptr &&
         (length->name == graph.input_names[input] + "_1" || length->name.starts_with("unk__"));
}

void take(Guess& guess, const Size& extent, const Size& as) {
  if (!extent.is_constant()) guess.unify.set(extent.as_dimension()->id, as);
}

/// With `by_place`, a leading axis that varies is taken for the batch whatever its name.
Guess guess_batch(const Graph& graph, const Size& extent, bool by_place) {
  Guess guess{at_least_one(extent)};
  for (const Value input : graph.body.parameters) {
    int& found = guess.inputs.emplace_back().batch;
    for (int axis = input.rank(); axis-- > 0;) {
      if (are_namesakes(input.extent(axis), extent) && (axis == 0 || extent != 1)) found = axis;
    }
    if (found < 0 && by_place && input.rank() > 0 && !input.extent(0).is_constant()) found = 0;
    if (found >= 0) take(guess, input.extent(found), guess.batch);
  }
  return guess;
}

/// Those of `lengths` that the model combines with `length` position by position, whatever their names. Such
/// lengths meet in a check that holds when they are equal.
Shape tied_lengths(const Graph& graph, Guess guess, const Shape& lengths, const Size& length) {
  for (const Size& each : lengths) take(guess, each, *guess.length);
  std::vector<Size> ties;
  for (const Node* node : graph.body.nodes) {
    const auto* check = node->as<Check>();
    if (check != nullptr && guess.unify(check->condition).range().min > 0) ties.push_back(check->condition);
  }
  Shape tied{length};
  for (size_t i = 0; i < tied.size(); ++i) {
    for (const Size& other : lengths) {
      const auto joins = [&](const Size& tie) { return depends_on(tie, tied[i]) && depends_on(tie, other); };
      if (std::ranges::count(tied, other) == 0 && std::ranges::any_of(ties, joins)) tied.push_back(other);
    }
  }
  return tied;
}

void guess_length(const Graph& graph, std::optional<size_t> mask, Guess& guess) {
  const Values& inputs = graph.body.parameters;
  const auto may_be_sequence = [&](size_t i) {
    return guess.inputs[i].batch == 0 && inputs[i].rank() >= 2 &&
           !depends_on(guess.unify(inputs[i].extent(1)), guess.batch);
  };
  size_t first = mask.value_or(0);
  while (!mask && first < inputs.size() && (!may_be_sequence(first) || inputs[first].extent(1).is_constant()))
    ++first;
  if (first == inputs.size() || !may_be_sequence(first) || inputs[first].extent(1).range().max < 1) return;

  const Size& length = inputs[first].extent(1);
  guess.length = at_least_one(length);
  Shape varying;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (may_be_sequence(i) && !inputs[i].extent(1).is_constant()) varying.push_back(inputs[i].extent(1));
  }
  const Shape tied = length.is_constant() ? Shape() : tied_lengths(graph, guess, varying, length);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!may_be_sequence(i)) continue;
    if (!are_namesakes(inputs[i].extent(1), length) && std::ranges::count(tied, inputs[i].extent(1)) == 0 &&
        !(is_nameless_length(graph, i) && is_nameless_length(graph, first)))
      continue;
    guess.inputs[i].length = 1;
    take(guess, inputs[i].extent(1), *guess.length);
  }
}

/// A fixed length may equal a width by chance, so the axis is followed from the inputs.
std::set<std::pair<size_t, int>> follow_length(const Graph& graph, const Guess& guess) {
  std::set<std::pair<size_t, int>> reached;
  for (size_t i = 0; i < guess.inputs.size(); ++i) {
    if (guess.inputs[i].length == 1) reached.emplace(graph.body.parameters[i].id(), 1);
  }
  for (const Node* node : graph.body.nodes) {
    for (const AxisLink& link : node->op->axes(*node)) {
      const Value input = node->input(static_cast<size_t>(link.input));
      if (link.kind != AxisLink::Kind::kReduced && reached.contains({input.id(), link.input_axis}))
        reached.emplace(node->output().id(), link.output_axis);
    }
    // These work along an axis and leave it as it is.
    for (int axis = 0; (node->as<Softmax>() != nullptr || node->as<Accumulate>() != nullptr ||
                        node->as<Norm>() != nullptr) &&
                       axis < node->output().rank();
         ++axis) {
      if (reached.contains({node->input(0).id(), axis})) reached.emplace(node->output().id(), axis);
    }
  }
  return reached;
}

}  // namespace

std::vector<Guess> guess_axes(const Graph& graph, std::optional<size_t> mask) {
  const Values& inputs = graph.body.parameters;
  auto leader =
      std::ranges::find_if(inputs, [](Value x) { return x.rank() > 0 && !x.extent(0).is_constant(); });
  if (mask) leader = inputs.begin() + static_cast<ptrdiff_t>(*mask);
  if (leader == inputs.end()) leader = std::ranges::find_if(inputs, [](Value x) { return x.rank() > 0; });
  if (leader == inputs.end() || leader->extent(0).range().max < 1) return {};

  const Size& leading = leader->extent(0);
  std::vector<Guess> guesses{guess_batch(graph, leading, !leading.is_constant())};
  if (!leading.is_constant()) guesses.push_back(guess_batch(graph, leading, false));
  for (Guess& guess : guesses) guess_length(graph, mask, guess);
  // Recurrent models put time first.
  if (!mask && leading != 1 && leader->rank() > 1 && !leader->extent(1).is_constant())
    guesses.push_back(guess_batch(graph, leader->extent(1), false));
  return guesses;
}

std::vector<bool> find_sequence_outputs(const Graph& graph, Guess& guess) {
  const bool is_fixed = guess.length && guess.length->is_constant();
  const auto reached = is_fixed ? follow_length(graph, guess) : std::set<std::pair<size_t, int>>();
  std::vector<bool> are_sequences;
  for (const Value output : graph.body.results) {
    are_sequences.push_back(
        guess.length && output.rank() >= 2 && guess.unify(output.extent(0)) == guess.batch &&
        guess.unify(output.extent(1)) == *guess.length && (!is_fixed || reached.contains({output.id(), 1})));
  }
  return are_sequences;
}

}  // namespace ferrule::batching
