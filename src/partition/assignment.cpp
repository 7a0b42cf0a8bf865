#include "partition/assignment.h"

#include <algorithm>
#include <set>

#include "ir/ops.h"
#include "ir/queries.h"
#include "partition/delegated.h"
#include "partition/subgraph.h"

namespace ferrule {
namespace {

/// Nothing moves past a node that binds a dimension, or whose regions use values that are not its inputs.
bool is_barrier(const ir::Node& node) { return !node.regions.empty() || node.as<ir::ReadSize>() != nullptr; }

std::optional<std::string> reason_to_stay(const ir::Node& node) {
  if (!node.regions.empty()) return "branches and loops run on the CPU, with all that is in them";
  if (node.as<Delegated>() != nullptr || node.as<DelegatedOutputs>() != nullptr)
    return "it calls a registered kernel, or a compiled program";
  // A subgraph learns its dimensions from its inputs' shapes, which cannot be negative.
  std::vector<ir::Dimension> dimensions;
  collect_dimensions(node, dimensions);
  if (std::ranges::any_of(dimensions, [](const ir::Dimension& dimension) { return dimension.range.min < 0; }))
    return "it depends on a size that is read from data, and may be negative";
  return node.op->has_effect() ? std::optional("it has a side effect") : std::nullopt;
}

ir::Origin origin_of(const ir::Node& node) {
  return node.origin != nullptr ? *node.origin : ir::Origin{"", std::string(node.op->name())};
}

double typical_bytes(ir::Value value) {
  return static_cast<double>(product(value.shape()).typical()) * static_cast<double>(size_of(value.dtype()));
}

}  // namespace

bool is_bookkeeping(const ir::Node& node) {
  return node.as<ir::Check>() != nullptr || node.as<ir::ReadSize>() != nullptr;
}

Assignment::Assignment(const ir::Graph& graph, const Placement& placement)
    : backends_(placement.backends()), complete_(backends_) {
  for (ir::Node* node : graph.body.nodes) {
    Entry& entry = entries_.emplace_back();
    entry.node = node;
    if (!is_bookkeeping(*node)) find_takers(entry, placement);
  }
  link(graph);
  do {
    schedule();
  } while (improve());
}

void Assignment::find_takers(Entry& entry, const Placement& placement) {
  const ir::Node& node = *entry.node;
  const auto refuse_pin = [](const ir::Node& pinned, const Pin& pin, const std::string& reason) {
    unsupported("--place {} puts {} on {}, which cannot take it: {}", in_quotes(pin.pattern),
                origin_of(pinned).describe(), printable(pin.backend->name()), reason);
  };
  const std::optional<std::string> stays = reason_to_stay(node);
  for (const ir::Block& region : node.regions) {
    for_each_node(region, [&](const ir::Node& inner) {
      const Pin* pin = placement.pin_of(inner);
      if (pin != nullptr && pin->backend != nullptr && !pin->is_wish && !is_bookkeeping(inner))
        refuse_pin(inner, *pin, *stays);
    });
  }

  const Pin* pin = placement.pin_of(node);
  entry.is_pinned = pin != nullptr;
  for (const CompileBackend* backend : backends_) {
    const bool is_preferred =
        std::ranges::count(placement.preferred, backend, &std::shared_ptr<const CompileBackend>::get) > 0;
    if (pin != nullptr ? pin->backend.get() != backend : !is_preferred) {
      if (is_preferred)
        entry.refusals[backend] =
            "--place puts it on " + (pin->backend != nullptr ? pin->backend->name() : "cpu");
      continue;
    }
    const std::optional<std::string> refusal = stays ? stays : backend->refusal(node);
    if (!refusal) {
      entry.takers.push_back(backend);
      continue;
    }
    if (pin != nullptr && !pin->is_wish) refuse_pin(node, *pin, *refusal);
    entry.refusals[backend] = *refusal;
    std::erase(complete_, backend);
  }
}

void Assignment::link(const ir::Graph& graph) {
  readers_.resize(graph.value_count());
  for (size_t i = 0; i < entries_.size(); ++i) {
    for (const ir::Value value : values_used_by(*entries_[i].node)) readers_[value.id()].push_back(i);
  }
  for (size_t i = 0; i < entries_.size(); ++i) {
    for (const ir::Value output : entries_[i].node->outputs) {
      for (const size_t user : readers_[output.id()]) {
        entries_[i].users.push_back(user);
        entries_[user].producers.push_back(i);
      }
    }
  }
  for (const ir::Value result : graph.body.results) readers_[result.id()].push_back(entries_.size());
}

size_t Assignment::owner_index(const Entry& entry) const {
  return entry.takers.empty()
             ? 0
             : static_cast<size_t>(std::ranges::find(backends_, entry.takers.front()) - backends_.begin()) +
                   1;
}

void Assignment::schedule() {
  const size_t owners = backends_.size() + 1;
  size_t earliest = 0;
  size_t latest = 0;
  for (Entry& entry : entries_) {
    size_t turn = std::max(is_barrier(*entry.node) ? latest : earliest, entry.not_before);
    for (const size_t producer : entry.producers) turn = std::max(turn, entries_[producer].turn);
    entry.turn = turn + (owner_index(entry) + owners - turn % owners) % owners;
    latest = std::max(latest, entry.turn);
    if (is_barrier(*entry.node)) earliest = entry.turn;
  }
}

std::vector<Assignment::Fragment> Assignment::fragments_of(const std::vector<size_t>& members) const {
  std::set<size_t> left(members.begin(), members.end());
  std::vector<Fragment> fragments;
  while (!left.empty()) {
    Fragment& fragment = fragments.emplace_back(1, left.extract(left.begin()).value());
    for (size_t next = 0; next < fragment.size(); ++next) {
      const Entry& entry = entries_[fragment[next]];
      for (const auto* neighbours : {&entry.producers, &entry.users})
        std::ranges::copy_if(*neighbours, std::back_inserter(fragment),
                             [&](size_t each) { return left.erase(each) > 0; });
    }
  }
  return fragments;
}

double Assignment::surplus_flops(const Fragment& fragment, const TransferCost& cost) const {
  const size_t turn = entries_[fragment.front()].turn;
  const auto is_elsewhere = [&](size_t entry) {
    return entry == entries_.size() || entries_[entry].turn != turn;
  };
  std::set<size_t> seen;
  double flops = 0;
  double bytes = 0;
  for (const size_t member : fragment) {
    const ir::Node& node = *entries_[member].node;
    flops += static_cast<double>(node.op->flops(node).typical());
    for (const ir::Value output : node.outputs) {
      seen.insert(output.id());
      bytes += std::ranges::any_of(readers_[output.id()], is_elsewhere) ? typical_bytes(output) : 0;
    }
  }
  for (const size_t member : fragment) {
    for (const ir::Value input : entries_[member].node->inputs)
      bytes +=
          input && input.constant() == nullptr && seen.insert(input.id()).second ? typical_bytes(input) : 0;
  }
  return flops - bytes * cost.flops_per_byte;
}

bool Assignment::postpone(const Fragment& fragment) {
  const Entry& first = entries_[fragment.front()];
  size_t needed_at = SIZE_MAX;
  for (const size_t member : fragment) {
    if (entries_[member].not_before > 0) return false;
    for (const size_t user : entries_[member].users) {
      if (entries_[user].turn != first.turn) needed_at = std::min(needed_at, entries_[user].turn);
    }
  }
  if (needed_at == SIZE_MAX || (needed_at - first.turn) % (backends_.size() + 1) != 0) return false;
  for (const size_t member : fragment) entries_[member].not_before = needed_at;
  return true;
}

void Assignment::give_up(const Fragment& fragment) {
  for (const size_t member : fragment) {
    Entry& entry = entries_[member];
    entry.refusals[entry.takers.front()] =
        "its part of the graph has too little work to pay for the transfer";
    entry.takers.erase(entry.takers.begin());
    entry.not_before = 0;
  }
}

bool Assignment::improve() {
  std::map<size_t, std::vector<size_t>> turns;
  for (size_t i = 0; i < entries_.size(); ++i) {
    if (!entries_[i].takers.empty()) turns[entries_[i].turn].push_back(i);
  }
  bool has_postponed = false;
  std::vector<Fragment> too_small;
  for (const auto& [turn, members] : turns) {
    const CompileBackend& backend = *entries_[members.front()].takers.front();
    if (std::ranges::count(complete_, &backend) > 0) continue;
    const TransferCost cost = backend.transfer_cost();
    std::vector<Fragment> paying;
    double surplus = 0;
    bool is_called_anyway = false;
    for (Fragment& fragment : fragments_of(members)) {
      const double own = surplus_flops(fragment, cost);
      if (std::ranges::any_of(fragment, [&](size_t member) { return entries_[member].is_pinned; })) {
        is_called_anyway = true;
      } else if (own >= cost.flops_per_call || !postpone(fragment)) {
        surplus += std::max(own, 0.0);
        (own >= 0 ? paying : too_small).push_back(std::move(fragment));
      } else {
        has_postponed = true;
      }
    }
    if (!is_called_anyway && surplus < cost.flops_per_call)
      too_small.insert(too_small.end(), paying.begin(), paying.end());
  }
  // What has been postponed may yet make a small subgraph large enough.
  if (has_postponed) return true;
  for (const Fragment& fragment : too_small) give_up(fragment);
  return !too_small.empty();
}

std::vector<Assignment::Turn> Assignment::turns() const {
  std::map<size_t, Turn> by_number;
  for (const Entry& entry : entries_) {
    Turn& turn = by_number[entry.turn];
    turn.owner = entry.takers.empty() ? nullptr : entry.takers.front();
    turn.nodes.push_back(entry.node);
  }
  std::vector<Turn> turns;
  for (auto& [number, turn] : by_number) turns.push_back(std::move(turn));
  return turns;
}

std::vector<BackendReport::Refusal> Assignment::refusals_of(const CompileBackend& backend) const {
  const auto place = static_cast<size_t>(std::ranges::find(backends_, &backend) - backends_.begin()) + 1;
  std::vector<BackendReport::Refusal> refusals;
  for (const Entry& entry : entries_) {
    const auto found = entry.refusals.find(&backend);
    if (found != entry.refusals.end() &&
        (entry.takers.empty() || entry.is_pinned || owner_index(entry) > place))
      refusals.push_back({origin_of(*entry.node), found->second});
  }
  return refusals;
}

}  // namespace ferrule
