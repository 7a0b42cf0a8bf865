#include "import/onnx/schedule.h"

#include "ir/error.h"
#include "ir/graph.h"

namespace ferrule::onnx {
namespace {

class Scheduler {
 public:
  Scheduler(const GraphDef& graph, std::vector<std::string_view> results)
      : nodes_(graph.nodes), states_(nodes_.size(), State::kUnneeded), dependencies_(nodes_.size()) {
    schedule_.graph = &graph;
    schedule_.results = std::move(results);
  }

  Schedule run() {
    index_values();
    find_needed();
    for (size_t node = 0; node < nodes_.size(); ++node) {
      if (states_[node] == State::kNeeded) place(node);
    }
    return std::move(schedule_);
  }

 private:
  enum class State : uint8_t { kUnneeded, kNeeded, kWaiting, kPlaced };
  /// Stands for the producer of an input or an initializer, and for the user of a result.
  static constexpr size_t kNoNode = SIZE_MAX;

  void index_values() {
    for (const TensorDef& tensor : schedule_.graph->initializers) {
      const auto [entry, is_new] = schedule_.initializers.emplace(tensor.name, &tensor);
      if (!is_new && entry->second->message != tensor.message) {
        fail("two different initializers are named {}", in_quotes(tensor.name));
      }
    }
    for (const ValueDef& input : schedule_.graph->inputs) {
      if (!producers_.emplace(input.name, kNoNode).second)
        fail("two inputs are named {}", in_quotes(input.name));
    }
    for (const TensorDef& tensor : schedule_.graph->initializers) producers_.emplace(tensor.name, kNoNode);
    for (size_t node = 0; node < nodes_.size(); ++node) {
      for (const std::string_view output : nodes_[node].outputs) {
        if (output.empty() || producers_.emplace(output, node).second) continue;
        const size_t other = producers_.at(output);
        fail("{} is produced twice: by {}, and by {}", in_quotes(output),
             other == kNoNode ? "an input or initializer" : describe(nodes_[other]), describe(nodes_[node]));
      }
    }
  }

  void find_needed() {
    for (const std::string_view result : schedule_.results) need(result, kNoNode, nullptr);
    while (!unexplored_.empty()) {
      const size_t node = unexplored_.back();
      unexplored_.pop_back();
      for (const std::string_view input : nodes_[node].inputs) {
        if (!input.empty()) need(input, node, &nodes_[node]);
      }
      for (const AttributeDef& attribute : nodes_[node].attributes) {
        if (attribute.graph) need_captures(*attribute.graph, node);
      }
    }
  }

  void need_captures(const GraphDef& subgraph, size_t holder) {
    std::vector<std::string_view> results;
    results.reserve(subgraph.outputs.size());
    for (const ValueDef& output : subgraph.outputs) results.push_back(output.name);
    auto inner = std::make_unique<Schedule>(Scheduler(subgraph, std::move(results)).run());
    for (const auto& [name, user] : inner->captures)
      need(name, holder, user != nullptr ? user : &nodes_[holder]);
    schedule_.subgraphs.emplace(&subgraph, std::move(inner));
  }

  void need(std::string_view name, size_t dependent, const NodeDef* user) {
    const bool is_new = schedule_.used.insert(name).second;
    const auto producer = producers_.find(name);
    if (producer == producers_.end()) {
      if (is_new) schedule_.captures.push_back({name, user});
      return;
    }
    const size_t node = producer->second;
    if (node == kNoNode) return;
    if (dependent != kNoNode) dependencies_[dependent].push_back(node);
    if (states_[node] == State::kUnneeded) {
      states_[node] = State::kNeeded;
      unexplored_.push_back(node);
    }
  }

  /// Depth first, on a stack of its own: a chain of nodes may be far longer than the call stack allows.
  void place(size_t root) {
    std::vector<size_t> path = {root};
    while (!path.empty()) {
      const size_t node = path.back();
      states_[node] = State::kWaiting;
      if (dependencies_[node].empty()) {
        states_[node] = State::kPlaced;
        schedule_.nodes.push_back(&nodes_[node]);
        path.pop_back();
        continue;
      }
      const size_t next = dependencies_[node].back();
      dependencies_[node].pop_back();
      if (states_[next] == State::kWaiting) {
        fail("the graph has a cycle: {} needs its own result, by way of {}", describe(nodes_[next]),
             describe(nodes_[node]));
      }
      if (states_[next] == State::kNeeded) path.push_back(next);
    }
  }

  const std::vector<NodeDef>& nodes_;
  Schedule schedule_;
  std::unordered_map<std::string_view, size_t> producers_;
  std::vector<State> states_;
  std::vector<std::vector<size_t>> dependencies_;
  std::vector<size_t> unexplored_;
};

}  // namespace

Schedule schedule_model(const GraphDef& graph, std::vector<std::string_view> results) {
  Schedule schedule = Scheduler(graph, std::move(results)).run();
  if (schedule.captures.empty()) return schedule;
  const auto& [name, user] = schedule.captures.front();
  if (user == nullptr) fail("nothing produces the output {}", in_quotes(name));
  fail("{}: nothing produces its input {}", describe(*user), in_quotes(name));
}

std::string describe(const NodeDef& node) {
  return ir::Origin{std::string(node.name), std::string(node.op)}.describe();
}

}  // namespace ferrule::onnx
