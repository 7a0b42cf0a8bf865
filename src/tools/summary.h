// What a program holds and what a call to it costs.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ferrule/runtime.hpp"

namespace ferrule::tools {

/// A count that may depend on dimensions.
struct Cost {
  std::optional<int64_t> exact;
  /// Empty if the count is exact, or its formula too long.
  std::string formula;
  std::optional<int64_t> bound;
};

struct BackendUse {
  int64_t subgraphs = 0;
  int64_t nodes = 0;
  double flops_share = 0;
};

struct DimensionSummary {
  std::string name;
  int64_t min = 0;
  std::optional<int64_t> max;
};

using Properties = std::vector<std::pair<std::string, std::string>>;

struct MethodSummary {
  std::string name;
  std::vector<ferrule_port> inputs, outputs, state;
  std::vector<DimensionSummary> dimensions;
  size_t steps = 0;
  std::map<std::string, size_t> steps_by_kernel;
  /// Along the costliest path, where there are branches.
  Cost flops;
  Cost arena_bytes;
  /// What the source file says of itself, and what its author attached.
  Properties origin, metadata;
};

/// The ports' strings belong to the program.
struct Summary {
  std::string producer;
  uint32_t format_version = 0;
  uint64_t file_bytes = 0;
  uint64_t weight_bytes = 0;
  std::vector<MethodSummary> methods;
  std::map<std::string, BackendUse> backends;
};

/// Of one method, or of all.
Summary summarise(const Program& program, std::optional<size_t> method = std::nullopt);

std::string to_text(const Summary& summary);
std::string to_json(const Summary& summary);

/// The steps of one method, or of all, as a Graphviz graph.
std::string to_dot(const Program& program, std::optional<size_t> method = std::nullopt);

}  // namespace ferrule::tools
