#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/error.h"
#include "ir/graph.h"
#include "ir/op.h"

namespace ferrule::ir {

/// Computes the outputs of a graph that has no inputs.
using Evaluator = std::function<std::vector<Tensor>(Graph& graph)>;

/// Appends nodes to a graph's body. It infers their types at once, folds constants and arithmetic on sizes,
/// and reuses equal nodes. While it lives, the functions of ir/ops.h on that graph's values build through it.
class Builder {
 public:
  /// Without an evaluator, only views of constants are folded.
  explicit Builder(Graph& graph, Evaluator evaluator = nullptr);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  Graph& graph() const { return graph_; }
  const Evaluator& evaluator() const { return evaluator_; }

  /// The source node that later nodes and checks are blamed on.
  void set_origin(std::shared_ptr<const Origin> origin) { origin_ = std::move(origin); }
  const std::shared_ptr<const Origin>& origin() const { return origin_; }

  Values add(std::shared_ptr<const Op> op, Values inputs, std::vector<Block> regions = {});
  template <class T>
  Value add_one(T op, Values inputs) {
    return add(std::make_shared<const T>(std::move(op)), std::move(inputs)).front();
  }
  /// Appends a node that exists already.
  void keep(Node* node) { scopes_.back().block->nodes.push_back(node); }

  Value constant(Tensor tensor);
  /// Of rank 0.
  Value scalar(double value, DType dtype);

  /// A condition that must not be 0. If it is known to be, this fails now; if it is not known, it is checked
  /// on each call. Each {} in `message` stands for the next of `values`.
  void require(const Size& condition, std::string_view message, const Shape& values = {});
  /// Returns the simpler of the two, which are the message's values.
  Size require_equal(const Size& a, const Size& b, std::string_view message);
  /// Also remembers it, for the functions below.
  void require_nonnegative(const Size& size, std::string_view message, const Shape& values = {});

  /// Like the free functions of these names, helped by what is known at this point of the graph: the
  /// requirements so far, and that no extent is negative.
  bool is_nonnegative(const Size& size) const;
  Size min(const Size& a, const Size& b) const;
  Size max(const Size& a, const Size& b) const;

  /// Builds a region, whose results `body` returns. If it throws, nothing that it built remains.
  Block region(Values parameters, const std::function<Values()>& body);

 private:
  struct Scope {
    Block* block = nullptr;
    std::map<Digest, Node*> nodes;
    /// By a size's terms: the least that they add up to.
    std::map<Digest, int64_t> least;
  };

  Node* make_node(std::shared_ptr<const Op> op, Values inputs, std::vector<Type> types);
  void note_nonnegative(const Size& size);

  Graph& graph_;
  Evaluator evaluator_;
  std::shared_ptr<const Origin> origin_;
  std::vector<Scope> scopes_;
  std::map<Digest, Value> small_constants_;
  uint64_t nodes_made_ = 0;
};

}  // namespace ferrule::ir
