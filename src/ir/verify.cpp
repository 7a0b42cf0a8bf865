#include "ir/verify.h"

#include "ir/error.h"
#include "ir/op.h"

namespace ferrule::ir {
namespace {

class Verifier {
 public:
  Verifier(const Graph& graph, std::string_view stage) : stage_(stage), visible_(graph.value_count()) {}

  void check(const Block& block) {
    show(block.parameters, true);
    for (const Node* node : block.nodes) {
      if (node->op == nullptr) broken("a node has no operator");
      for (const Value input : node->inputs) {
        if (input) use(input);
      }
      for (const Block& region : node->regions) {
        check(region);
        check_results(*node, region);
      }
      show(node->outputs, true);
    }
    for (const Value result : block.results) use(result);
    show(block.parameters, false);
    for (const Node* node : block.nodes) show(node->outputs, false);
  }

 private:
  [[noreturn]] void broken(std::string_view what) const {
    unsupported("internal error after {}: {}", stage_, what);
  }

  void show(const Values& values, bool visible) {
    for (const Value value : values) {
      if (visible && visible_[value.id()]) broken("a value is defined twice");
      visible_[value.id()] = visible;
    }
  }

  void use(Value value) const {
    if (!value || (!visible_[value.id()] && value.constant() == nullptr))
      broken("a value is used where it is not defined");
  }

  void check_results(const Node& node, const Block& region) const {
    if (region.results.size() != node.outputs.size()) broken("a region has the wrong number of results");
    for (size_t i = 0; i < region.results.size(); ++i) {
      if (region.results[i].dtype() != node.outputs[i].dtype() ||
          region.results[i].rank() != node.outputs[i].rank()) {
        broken("a region's result has the wrong type");
      }
    }
  }

  std::string_view stage_;
  std::vector<bool> visible_;
};

}  // namespace

void verify(const Graph& graph, std::string_view stage) { Verifier(graph, stage).check(graph.body); }

}  // namespace ferrule::ir
