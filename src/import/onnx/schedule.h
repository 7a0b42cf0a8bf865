#pragma once

#include <map>
#include <memory>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "import/onnx/model.h"

namespace ferrule::onnx {

/// The nodes of a graph that its results need, in an order in which they can run.
struct Schedule {
  /// A value of an enclosing graph, with a node that uses it. That is null if the value is only a result.
  struct Capture {
    std::string_view name;
    const NodeDef* user;
  };

  const GraphDef* graph = nullptr;
  std::vector<std::string_view> results;
  /// The file's order, where that is a valid one.
  std::vector<const NodeDef*> nodes;
  std::unordered_set<std::string_view> used;
  std::unordered_map<std::string_view, const TensorDef*> initializers;
  std::vector<Capture> captures;
  /// For the graphs in the attributes of `nodes`.
  std::map<const GraphDef*, std::unique_ptr<Schedule>> subgraphs;
};

/// For a model's own graph. Fails on a cycle, and on a value that is produced twice or never.
Schedule schedule_model(const GraphDef& graph, std::vector<std::string_view> results);

/// For a message: node "name" (Op).
std::string describe(const NodeDef& node);

}  // namespace ferrule::onnx
