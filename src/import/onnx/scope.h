// Builds the IR for a graph's nodes, and for the graphs nested in them.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "import/onnx/node.h"
#include "import/onnx/schedule.h"
#include "import/onnx/tensors.h"
#include "import/source_model.h"

namespace ferrule::onnx {

/// What all the scopes of one model share.
struct Context {
  const ModelDef& model;
  TensorReader& tensors;
  ir::Builder& builder;
  const Progress& progress;
  std::unordered_map<const TensorDef*, Value> constants;
  /// An input that an option changed, and that the latest node depends on: a likely cause if that node fails.
  const BoundInput* suspect = nullptr;
  int forks = 0;
  /// The subgraphs that have been built, and the nodes spent on building some again.
  std::unordered_set<const Schedule*> built;
  size_t rebuilt_nodes = 0;
  /// The share of the outermost graph's nodes that has been built.
  double done = 0;
};

/// One graph's values, by name.
class Scope {
 public:
  struct Binding {
    Item item;
    const BoundInput* suspect = nullptr;
  };
  /// Builds whatever follows a graph, from its results. Null if nothing does.
  using Continuation = std::function<Items(const Items&)>;

  Scope(Context& context, const Schedule& schedule, Scope* parent)
      : context_(context), schedule_(schedule), parent_(parent) {}

  Context& context() const { return context_; }
  const Schedule& schedule() const { return schedule_; }

  void bind(std::string_view name, Binding binding) { bindings_[name] = binding; }
  /// Also looks among initializers, and in the enclosing graphs.
  Binding find(std::string_view name);

  /// Builds the scheduled nodes from `first` on, and then `rest`.
  Items run(size_t first, const Continuation& rest);
  Items run_subgraph(const Schedule& subgraph, const Items& arguments, const Continuation& rest);

 private:
  Node begin(const NodeDef& definition);
  void bind_outputs(const NodeDef& definition, const Items& outputs);
  Items fork(size_t position, const Continuation& rest, const std::string& cause);

  Context& context_;
  const Schedule& schedule_;
  Scope* parent_;
  std::unordered_map<std::string_view, Binding> bindings_;
};

}  // namespace ferrule::onnx
