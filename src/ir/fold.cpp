#include "ir/fold.h"

#include <algorithm>
#include <numeric>

#include "ir/budget.h"
#include "ir/ops/quantize.h"
#include "ir/ops/sizes.h"

namespace ferrule::ir {
namespace {

/// A larger constant is made only from constants of at least half its size, so that a file grows little.
constexpr int64_t kFreeBytes = 256 << 10;
/// A kernel reads each repeat of a broadcast constant, so a few bytes of a file can stand for hours of work.
constexpr int64_t kMostRepeatedBytes = 256 << 20;

int64_t byte_count(const Type& type) {
  return product(type.shape).constant() * static_cast<int64_t>(size_of(type.dtype));
}

Values evaluate(Builder& builder, const std::shared_ptr<const Op>& op, const Values& inputs,
                const std::vector<Type>& types) {
  int64_t taken = 0;
  int64_t read = 0;
  int64_t given = 0;
  for (const Value input : inputs) {
    if (!input) continue;
    taken += input.constant()->compact().count() * static_cast<int64_t>(size_of(input.dtype()));
    read = saturating_add(read, byte_count(input.type()));
  }
  for (const Type& type : types) given = saturating_add(given, byte_count(type));
  if (!builder.evaluator() || given > std::max(kFreeBytes, 2 * taken) || read - taken > kMostRepeatedBytes)
    return {};
  charge_folding(static_cast<uint64_t>(given));

  Graph graph;
  {
    Builder plain(graph);
    Values copies;
    for (const Value input : inputs) copies.push_back(input ? plain.constant(*input.constant()) : Value());
    for (const Value output : plain.add(op, copies)) graph.add_output("", output);
  }
  Values outputs;
  for (Tensor& tensor : builder.evaluator()(graph)) outputs.push_back(builder.constant(std::move(tensor)));
  return outputs;
}

/// Runs the operator on the sizes' serial numbers, to see where each ends up.
std::optional<Shape> move_sizes(Builder& builder, const std::shared_ptr<const Op>& op, Values inputs) {
  Shape elements;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i] || (!op->only_moves(i) && inputs[i].constant() != nullptr)) continue;
    const std::optional<Shape> known = op->only_moves(i) ? known_sizes(inputs[i]) : std::nullopt;
    if (!known) return std::nullopt;
    std::vector<int64_t> numbers(known->size());
    std::iota(numbers.begin(), numbers.end(), static_cast<int64_t>(elements.size()));
    elements.insert(elements.end(), known->begin(), known->end());
    inputs[i] = builder.constant(Tensor::from_integers(numbers, *constant_extents(inputs[i].shape())));
  }
  const Tensor* moved = builder.add(op, inputs).front().constant();
  if (moved == nullptr) return std::nullopt;
  Shape result;
  for (const int64_t number : moved->integers()) result.push_back(elements[static_cast<size_t>(number)]);
  return result;
}

}  // namespace

Values fold(Builder& builder, const std::shared_ptr<const Op>& op, const Values& inputs,
            const std::vector<Type>& types) {
  const auto is_fixed = [](const Type& type) { return constant_extents(type.shape).has_value(); };
  if (op->has_effect() || !std::ranges::all_of(types, is_fixed)) return {};
  if (std::ranges::all_of(types, [](const Type& type) { return byte_count(type) == 0; })) {
    Values empties;
    for (const Type& type : types)
      empties.push_back(builder.constant({type.dtype, *constant_extents(type.shape), {}}));
    return empties;
  }
  if (!constant_extents(op->sizes()) || dynamic_cast<const NeverFolded*>(op.get()) != nullptr) return {};
  if (std::ranges::all_of(inputs, [](Value input) { return !input || input.constant() != nullptr; })) {
    return evaluate(builder, op, inputs, types);
  }

  const Type& type = types.front();
  const auto is_known = [](Value input) {
    return !input || input.constant() != nullptr || input.made_by<Sizes>() != nullptr;
  };
  if (is_float(type.dtype) || product(type.shape).constant() > kMaxKnownSizes ||
      !std::ranges::all_of(inputs, is_known))
    return {};
  const std::optional<Shape> elements =
      op->only_moves(0) ? move_sizes(builder, op, inputs) : compute_on_sizes(builder, *op, inputs, type);
  if (!elements) return {};
  return {sizes_tensor(builder, *elements, *constant_extents(type.shape), type.dtype)};
}

}  // namespace ferrule::ir
