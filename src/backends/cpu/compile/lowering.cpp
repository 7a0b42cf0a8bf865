// The walk over a block's nodes.
#include "backends/cpu/compile/lowering.h"

#include <algorithm>
#include <typeindex>

#include "backends/cpu/compile/cpu_backend.h"
#include "backends/cpu/compile/state_updates.h"
#include "passes/rewriter.h"

namespace ferrule::cpu {

using namespace ir;

namespace {

void apply_rule(Lowering& lowering, const Node& node) {
  static const auto rules = [] {
    std::map<std::type_index, decltype(Rule::lower)> all;
    for (const auto family : {control_rules, delegate_rules, elementwise_rules, movement_rules, product_rules,
                              reduction_rules, selection_rules, sequence_rules, transform_rules}) {
      for (const Rule& rule : family()) all.emplace(rule.op, rule.lower);
    }
    return all;
  }();
  const Op& op = *node.op;
  const auto rule = rules.find(typeid(op));
  if (rule == rules.end()) unsupported("the CPU has no kernel for {}", op.name());
  rule->second(lowering, node);
}

}  // namespace

Lowering::Lowering(Graph& graph, Plan& plan, bool fuse)
    : graph_(graph),
      plan_(plan),
      fuse_(fuse),
      uses_(passes::count_uses(graph)),
      views_(graph.value_count()),
      users_(graph.value_count()) {}

void Lowering::lower(const Block& block, const std::vector<View>& places) {
  for (const Value parameter : block.parameters) mark_bound(parameter.shape());
  for (size_t i = 0; i < places.size(); ++i) places_.try_emplace(block.results[i].id(), places[i]);
  for (const Node* node : block.nodes) {
    for (const Value input : node->inputs) {
      if (input && !views_[input.id()].is_present()) users_[input.id()].push_back(node);
    }
  }
  // A copy made in a region is not there on other paths, and an outer value may be needed on a loop's next
  // pass.
  const std::multimap<size_t, View> outer_copies = copies_;
  std::set<size_t> outer_owners = std::exchange(owners_, {});
  for (const Value parameter : block.parameters) {
    if (outer_owners.contains(parameter.id())) mark_owner(parameter);
  }
  const Node* const outer_node = node_;

  const Chains chains = find_chains(block, uses_, fuse_);
  for (const Node* node : with_checks_first(block)) {
    node_ = node;
    flops_ = node->op->flops(*node);
    if (const auto chain = chains.find(node); chain == chains.end()) {
      apply_rule(*this, *node);
    } else if (!chain->second.empty()) {
      lower_chain(*this, chain->second);
    }
  }
  node_ = outer_node;
  copies_ = outer_copies;
  owners_ = std::move(outer_owners);
}

void Lowering::deliver(const Values& results, const std::vector<View>& places) {
  const Node* const outer_node = node_;
  for (size_t i = 0; i < results.size(); ++i) {
    node_ = results[i].node() != nullptr ? results[i].node() : outer_node;
    copy(read(results[i]), places[i]);
  }
  node_ = outer_node;
}

void Lowering::copy(const View& from, const View& to) {
  if (product(to.shape) == 0 || from.is_same_as(to)) return;
  emit_unmetered(fb::CopyT(), {{from.buffer, from.dtype, from.offset, to.shape, from.strides}}, {to});
}

const Lowering::Patch* Lowering::patch_of(Value scattered) const {
  const auto found = patches_.find(scattered.id());
  return found != patches_.end() ? &found->second : nullptr;
}

View Lowering::kept_until_commit(const View& view) {
  // A later scatter into the same state may change its next value too.
  const auto holds_it = [&](const auto& each) {
    return each.second.current.buffer == view.buffer || each.second.next.buffer == view.buffer;
  };
  if (std::ranges::none_of(patches_, holds_it)) return view;
  View kept = plan_.allocate({view.dtype, view.shape}, view.order());
  copy(view, kept);
  return kept;
}

void Lowering::commit() {
  if (!commits_.empty()) plan_.begin_commit();
  for (const auto& [node, emit_steps] : commits_) {
    node_ = node;
    emit_steps();
  }
}

std::unique_ptr<fb::MethodT> lower(Graph& graph, Weights& weights, bool fuse) {
  Plan plan(graph.name, weights);
  const std::vector<StateUpdate> updates = choose_state_updates(graph);
  const Ports ports = add_ports(graph, updates, plan);
  Lowering lowering(graph, plan, fuse);
  for (size_t i = 0; i < ports.parameters.size(); ++i)
    lowering.define(graph.body.parameters[i], ports.parameters[i]);
  place_state_updates(lowering, updates, ports);
  lowering.lower(graph.body, ports.results);
  lowering.deliver(graph.body.results, ports.results);
  lowering.commit();
  for_each_node(graph.body,
                [&](const Node& node) { plan.method().cpu_nodes += node.op->has_effect() ? 0 : 1; });
  return plan.finish();
}

}  // namespace ferrule::cpu
