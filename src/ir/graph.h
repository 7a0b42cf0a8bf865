// The IR: a graph in SSA form, whose nodes may hold regions. A region sees the values defined before it.
#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <typeinfo>
#include <utility>
#include <vector>

#include "base/dtype.h"
#include "ir/size.h"
#include "ir/tensor.h"

namespace ferrule::ir {

class Builder;
class Graph;
class Op;
struct Node;

struct Type {
  DType dtype = DType::kNone;
  Shape shape;

  std::string to_string() const;
  friend bool operator==(const Type&, const Type&) = default;
};

/// A handle to a tensor of a graph. The default one is an operand that was left out.
class Value {
 public:
  Value() = default;

  explicit operator bool() const { return data_ != nullptr; }
  /// Unique within the graph, and below Graph::value_count().
  size_t id() const { return data_->id; }
  const Type& type() const { return data_->type; }
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int rank() const { return static_cast<int>(shape().size()); }
  /// A negative axis counts from the end. Fails if there is no such axis.
  int axis(int64_t axis) const;
  const Size& extent(int64_t axis) const { return shape()[static_cast<size_t>(this->axis(axis))]; }

  /// Null for a block's parameter.
  Node* node() const { return data_->node; }
  /// The operator that makes this value, if it is a T; else null.
  template <class T>
  const T* made_by() const;
  /// Null unless it is a constant.
  const Tensor* constant() const;

  /// The builder that is at work on the value's graph.
  Builder& builder() const;

  bool is(Value other) const { return data_ == other.data_; }

 private:
  friend class Graph;

  struct Data {
    size_t id;
    Type type;
    Node* node;
    Graph* graph;
  };

  explicit Value(const Data* data) : data_(data) {}

  const Data* data_ = nullptr;
};

using Values = std::vector<Value>;

/// A node of the source model. Both strings are the file's own text.
struct Origin {
  std::string name;
  std::string op;

  /// For a message: node "name" (Op).
  std::string describe() const;
};

/// Nodes in the order in which they run. Constants belong to no block, and are visible everywhere.
struct Block {
  Values parameters;
  std::vector<Node*> nodes;
  Values results;
};

struct Node {
  std::shared_ptr<const Op> op;
  Values inputs;
  Values outputs;
  std::vector<Block> regions;
  std::shared_ptr<const Origin> origin;

  Value input(size_t index) const { return index < inputs.size() ? inputs[index] : Value(); }
  Value output() const { return outputs.front(); }

  /// Null unless the operator is a T.
  template <class T>
  const T* as() const {
    return holds(typeid(T)) ? static_cast<const T*>(op.get()) : nullptr;
  }

 private:
  bool holds(const std::type_info& type) const;
};

template <class T>
const T* Value::made_by() const {
  return data_ != nullptr && node() != nullptr ? node()->as<T>() : nullptr;
}

/// A result of the body that becomes one of its parameters on the next call.
struct StatePair {
  size_t input = 0;
  size_t output = 0;
  /// Its value after a reset, which is broadcast to its shape. Without one it is zeros. An axis of open
  /// size starts empty if it is empty here.
  std::optional<Tensor> initial;
};

/// How a streamed input or output lies in time. Timing in format/program.fbs explains the fields.
struct Timing {
  int axis = 0;
  int64_t positions = 1;
  int64_t samples = 1;
  int64_t receptive_field = 0;
  bool is_recurrent = false;
  int64_t latency = 0;
  int64_t lead_in = 0;
  int64_t period = 1;
};

/// One method. It owns its nodes and values, which keep their addresses.
class Graph {
 public:
  Graph() = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  std::string name;
  Block body;
  /// One for each of the body's parameters and results, state included.
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
  std::vector<StatePair> states;
  /// By name, for the inputs and outputs that are streamed.
  std::map<std::string, Timing> input_timing;
  std::map<std::string, Timing> output_timing;
  /// By name, for integer inputs: values that the model is known to take.
  std::map<std::string, Range> input_samples;
  /// Whether it counts on a denormal constant, which calls must then not flush.
  bool needs_denormals = false;
  /// What the source file says of itself, and the keys and values that its author attached.
  std::vector<std::pair<std::string, std::string>> origin;
  std::vector<std::pair<std::string, std::string>> metadata;

  Value add_input(std::string input_name, Type type);
  void add_output(std::string output_name, Value value);

  /// An empty name is replaced with a made-up one.
  Size new_dimension(std::string dimension_name, Range range = {0, kInt64Max});
  Value new_value(Type type, Node* node);
  Node* new_node() { return &nodes_.emplace_back(); }

  size_t value_count() const { return values_.size(); }
  /// Every node ever made, dead ones too.
  std::deque<Node>& all_nodes() { return nodes_; }
  /// For a graph that takes over another's sizes: new dimensions then get ids that are free in both.
  void share_dimensions_with(const Graph& other) { dimension_count_ = other.dimension_count_; }

 private:
  friend class Builder;
  friend class Value;

  std::deque<Node> nodes_;
  std::deque<Value::Data> values_;
  int dimension_count_ = 0;
  Builder* builder_ = nullptr;
};

/// Calls `visit(Node&)` on each node of a block, and then of that node's regions.
template <class Visit>
void for_each_node(const Block& block, Visit&& visit) {
  for (Node* node : block.nodes) {
    visit(*node);
    for (const Block& region : node->regions) for_each_node(region, visit);
  }
}

}  // namespace ferrule::ir
