#include "ir/print.h"

#include <map>

#include "ir/error.h"
#include "ir/op.h"

namespace ferrule::ir {
namespace {

class Printer {
 public:
  void print(const Block& block, const std::string& indent) {
    text_ += fmt::format("({}) {{\n", list(block.parameters, true));
    for (const Node* node : block.nodes) {
      text_ += indent + "  ";
      if (!node->outputs.empty()) text_ += list(node->outputs, true) + " = ";
      text_ += fmt::format("{}({})", node->op->name(), list(node->inputs, false));
      if (const std::string attributes = node->op->attributes(); !attributes.empty())
        text_ += " " + attributes;
      if (const Shape sizes = node->op->sizes(); !sizes.empty()) text_ += " " + to_string(sizes);
      for (const Block& region : node->regions) {
        text_ += ' ';
        print(region, indent + "  ");
      }
      text_ += '\n';
    }
    text_ += fmt::format("{0}  return {1}\n{0}}}", indent, list(block.results, false));
  }

  const std::string& text() const { return text_; }

 private:
  std::string describe(Value value, bool with_type) {
    if (!value) return "_";
    if (value.constant() != nullptr)
      return fmt::format("{}{{{}}}", value.type().to_string(), value.node()->op->attributes());
    const size_t number = numbers_.try_emplace(value.id(), numbers_.size()).first->second;
    return with_type ? fmt::format("%{}: {}", number, value.type().to_string()) : fmt::format("%{}", number);
  }

  std::string list(const Values& values, bool with_types) {
    std::string text;
    for (const Value value : values) text += (text.empty() ? "" : ", ") + describe(value, with_types);
    return text;
  }

  std::string text_;
  std::map<size_t, size_t> numbers_;
};

}  // namespace

std::string to_string(const Graph& graph) {
  Printer printer;
  printer.print(graph.body, "");
  return printable(graph.name) + printer.text() + "\n";
}

}  // namespace ferrule::ir
