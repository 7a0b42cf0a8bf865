// Reads a graph's nodes. Wrappers that only set a mode, such as no_grad and autocast, give way to their
// bodies.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "import/aten/program.h"
#include "import/pt2/fields.h"
#include "import/pt2/memories.h"

namespace ferrule::pt2 {

class GraphReader {
 public:
  /// Nodes are appended to `into`.
  GraphReader(const Json& graph, aten::Graph& into, int depth = 0)
      : json_(graph), into_(into), depth_(depth) {}

  /// From here on, `value` stands where the file has `name`. Fails on a list or a graph.
  void substitute(const std::string& name, aten::Argument value);
  aten::Argument argument(const Json& json) const { return read_choice(json, depth_); }

  /// Returns the graph's outputs.
  std::vector<aten::Argument> read_nodes();

 private:
  aten::Argument read_choice(const Json& json, int depth) const;
  aten::Argument read_complex(const Json& json) const;
  aten::Argument read_plain(const Json& json, bool is_real, int depth) const;
  aten::Argument reference(const std::string& name) const;
  aten::Argument read_region(const Json& graph, int depth) const;
  const Json* recorded(const Json& argument) const;

  void read_node(const Json& json, aten::Node& node);
  bool read_wrapper(const Json& json, const aten::Node& node);
  void cast_operands(aten::Node& node, const Json& json);

  const Json& json_;
  aten::Graph& into_;
  int depth_;
  std::map<std::string, aten::Argument> substitutes_;
  /// Wrappers share it with the graph around them.
  std::shared_ptr<Memories> memories_ = std::make_shared<Memories>();
  /// Inside a wrapper: what keeps its names apart from those around it.
  std::string prefix_;
  bool is_autocast_ = false;
};

}  // namespace ferrule::pt2
