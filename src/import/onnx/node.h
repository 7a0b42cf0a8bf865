#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <utility>
#include <vector>

#include "import/common/shapes.h"
#include "import/onnx/item.h"

namespace ferrule::onnx {

using namespace importing;

struct AttributeDef;
struct NodeDef;
struct Schedule;
class Scope;

/// A node of the model, as its operator's function sees it. It notes which attributes and inputs the function
/// asks for, so that one which the function does not know is refused and not ignored.
class Node {
 public:
  Node(const NodeDef& definition, int64_t opset, Scope& scope);

  /// The model's version of the operator's domain.
  int64_t opset() const { return opset_; }
  ir::Builder& builder() const;

  /// Fails if it is left out.
  Value input(size_t index);
  Value optional_input(size_t index);
  /// All of them: at least one, and none left out.
  Values inputs();
  /// Likewise, for inputs that need not be tensors. There may be none from `first` on.
  Item item(size_t index);
  Items items(size_t first, bool may_be_left_out = false);

  /// Those that are left out count too.
  size_t output_count() const;
  /// Whether anything uses an output. The function may return an absent value for one that nothing does.
  bool wants(size_t output) const;

  // An attribute's getter with no fallback fails if it is missing.
  bool has(std::string_view name) const;
  int64_t integer(std::string_view name);
  int64_t integer(std::string_view name, int64_t fallback) { return has(name) ? integer(name) : fallback; }
  bool flag(std::string_view name, bool fallback = false) {
    return has(name) ? integer(name) != 0 : fallback;
  }
  float real(std::string_view name);
  float real(std::string_view name, float fallback) { return has(name) ? real(name) : fallback; }
  std::string_view text(std::string_view name);
  ir::Tensor tensor(std::string_view name);
  /// A missing list is empty.
  Integers integers(std::string_view name);
  std::vector<double> reals(std::string_view name);
  std::vector<std::string_view> texts(std::string_view name);

  /// The meaning of a text attribute. The first choice is the default.
  template <class T>
  T choice(std::string_view name, std::initializer_list<std::pair<std::string_view, T>> choices) {
    std::vector<std::string_view> spellings;
    for (const auto& choice : choices) spellings.push_back(choice.first);
    return choices.begin()[choose(name, spellings)].second;
  }

  /// For attributes that cannot change the result.
  void ignore(std::initializer_list<std::string_view> names);

  /// The graph in an attribute, and its results when built on `arguments`.
  const Schedule& subgraph(std::string_view name);
  Items run(std::string_view name, const Items& arguments = {});

  /// Fails if the node has an attribute or an input that nothing asked for.
  void require_understood() const;

 private:
  const AttributeDef* take(std::string_view name);
  const AttributeDef& take_required(std::string_view name);
  size_t choose(std::string_view name, const std::vector<std::string_view>& spellings);

  const NodeDef& definition_;
  int64_t opset_;
  Scope& scope_;
  std::vector<bool> attributes_taken_;
  size_t inputs_taken_ = 0;
};

}  // namespace ferrule::onnx
