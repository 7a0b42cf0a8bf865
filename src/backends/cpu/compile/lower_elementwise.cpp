// Elementwise operators: chains of them in float32, and one at a time in the other types.
#include <algorithm>

#include "backends/cpu/compile/lowering.h"

namespace ferrule::cpu {

using namespace ir;

namespace {

/// The limits of fb::Chain. Each binary operator brings at most one more input.
constexpr size_t kMostInstructions = 24;
constexpr int kMostBinaries = 7;

bool is_chainable(const Node& node) {
  return (node.as<Unary>() != nullptr || node.as<Binary>() != nullptr) &&
         node.output().dtype() == DType::kFloat32;
}

/// The operands, broadcast to the output's shape. Constants are stored in the step's order.
std::vector<View> read_operands(Lowering& lowering, const Values& inputs, const Shape& shape,
                                const Order& order) {
  std::vector<View> views;
  for (const Value input : inputs) {
    const bool is_full_constant = input.constant() != nullptr && input.shape().size() == shape.size();
    views.push_back((is_full_constant ? lowering.read(input, Layout::any(order)) : lowering.read(input))
                        .broadcast(shape));
  }
  return views;
}

template <class Attributes>
void emit_elementwise(Lowering& lowering, const Node& node, Attributes attributes) {
  const Order order = lowering.following_order(node);
  const Shape& shape = node.output().shape();
  lowering.emit(std::move(attributes), read_operands(lowering, node.inputs, shape, order),
                {lowering.write(node.output(), like(order, shape))});
}

void lower_unary(Lowering& lowering, const Node& node) {
  fb::UnaryT step;
  step.function = std::make_unique<fb::Activation>(to_activation(node.as<Unary>()->function));
  emit_elementwise(lowering, node, std::move(step));
}

template <class Operator, class Attributes>
void lower_with_kind(Lowering& lowering, const Node& node) {
  Attributes step;
  step.kind = static_cast<uint8_t>(node.as<Operator>()->kind);
  emit_elementwise(lowering, node, step);
}

template <class Attributes>
void lower_plain(Lowering& lowering, const Node& node) {
  emit_elementwise(lowering, node, Attributes());
}

}  // namespace

Chains find_chains(const Block& block, const std::vector<int>& uses, bool fuse) {
  Chains chains;
  std::map<const Node*, int> binaries;
  // By value: the last node of the one chain that uses it, and how often that does.
  std::map<size_t, std::pair<const Node*, int>> wanted_by;
  for (auto each = block.nodes.rbegin(); each != block.nodes.rend(); ++each) {
    const Node* node = *each;
    if (!is_chainable(*node)) continue;
    const int is_binary = node->as<Binary>() != nullptr ? 1 : 0;
    auto [last, count] = wanted_by[node->output().id()];
    const bool joins = fuse && count == uses[node->output().id()] && last != nullptr &&
                       last->output().shape() == node->output().shape() &&
                       chains[last].size() < kMostInstructions && binaries[last] + is_binary <= kMostBinaries;
    if (!joins) last = node;
    chains.try_emplace(node);
    chains[last].insert(chains[last].begin(), node);
    binaries[last] += is_binary;
    for (const Value input : node->inputs) {
      auto& wanted = wanted_by.try_emplace(input.id(), last, 0).first->second;
      wanted.second += wanted.first == last ? 1 : 0;
    }
  }
  return chains;
}

void lower_chain(Lowering& lowering, const std::vector<const Node*>& nodes) {
  // Seen from outside, a chain is one elementwise node.
  Node whole{nodes.back()->op, {}, nodes.back()->outputs};
  const auto place_in = [](const Values& values, Value value) {
    return std::ranges::find(values, value.id(), &Value::id) - values.begin();
  };
  for (const Node* node : nodes) {
    for (const Value input : node->inputs) {
      if (std::ranges::count(nodes, input.node()) == 0 &&
          place_in(whole.inputs, input) == std::ssize(whole.inputs))
        whole.inputs.push_back(input);
    }
  }

  fb::ChainT step;
  Values numbered = whole.inputs;
  for (const Node* node : nodes) {
    const auto a = static_cast<uint8_t>(place_in(numbered, node->inputs.front()));
    const auto b = static_cast<uint8_t>(place_in(numbered, node->inputs.back()));
    if (const auto* unary = node->as<Unary>()) {
      step.instructions.emplace_back(false, static_cast<uint8_t>(unary->function.kind), a, b,
                                     unary->function.alpha, unary->function.beta);
    } else {
      step.instructions.emplace_back(true, static_cast<uint8_t>(node->as<Binary>()->kind), a, b, 0.0F, 0.0F);
    }
    numbered.push_back(node->output());
  }
  lowering.set_flops(product(whole.output().shape()) * std::ssize(nodes));
  emit_elementwise(lowering, whole, std::move(step));
}

std::vector<Rule> elementwise_rules() {
  return {{typeid(Unary), lower_unary},
          {typeid(Binary), lower_with_kind<Binary, fb::BinaryT>},
          {typeid(Compare), lower_with_kind<Compare, fb::CompareT>},
          {typeid(Select), lower_plain<fb::SelectT>},
          {typeid(Cast), lower_plain<fb::CastT>}};
}

}  // namespace ferrule::cpu
