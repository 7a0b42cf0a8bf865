// What a program holds and what a call to it costs.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ferrule/runtime.hpp"
#include "tools/backend_report.h"
#include "tools/state_suggestions.h"

namespace ferrule::tools {

/// A count that may depend on dimensions.
struct Cost {
  std::optional<int64_t> exact;
  /// Empty if the count is exact, or its formula too long.
  std::string formula;
  std::optional<int64_t> bound;
};

struct DimensionSummary {
  std::string name;
  int64_t min = 0;
  std::optional<int64_t> max;
};

using Properties = std::vector<std::pair<std::string, std::string>>;

/// Of a streamed input or output. Timing in format/program.fbs explains the fields.
struct PortTiming {
  int axis = 0;
  int64_t positions = 1;
  int64_t samples = 1;
  int64_t receptive_field = 0;
  bool is_recurrent = false;
  int64_t latency = 0;
  int64_t lead_in = 0;
  int64_t period = 1;
};

struct StateSummary {
  /// "swap", "append", "patch", or "backend" for one that a backend holds.
  const char* update = "";
  /// Streaming added it, to keep what a layer has seen.
  bool is_history = false;
};

/// What keeps an instance with one thread from the real-time promise of runtime.h.
struct RealTimeObstacles {
  bool empty() const { return unbounded_dimensions.empty() && !has_unbounded_buffers && backends.empty(); }

  /// Of the inputs and the state.
  std::vector<std::string> unbounded_dimensions;
  /// Though the inputs and the state have bounds.
  bool has_unbounded_buffers = false;
  std::vector<std::string> backends;
};

/// As ferrule_batching in runtime.h. A reason is empty where the answer is yes.
struct BatchingSummary {
  std::string why_not_batched, why_not_packed, why_padding_matters;
  /// Of the first input that has one.
  std::optional<int64_t> axis;
  std::optional<std::string> mask;
  std::optional<int64_t> max_packed_length;
};

/// What the options `pool` and `normalize` appended.
struct PoolingSummary {
  /// The value of the source model that it starts from.
  std::string output;
  std::optional<std::string> pool, mask;
  bool normalize = false;
};

struct MethodSummary {
  std::string name;
  std::vector<ferrule_port> inputs, outputs, state;
  std::vector<DimensionSummary> dimensions;
  size_t steps = 0;
  std::map<std::string, size_t> steps_by_kernel;
  /// Along the costliest path, where there are branches, and with one pass of each loop.
  Cost flops;
  Cost arena_bytes;
  /// What the buffers in use at the busiest step take, if sizes are fixed. No arena can be smaller.
  std::optional<int64_t> live_bytes;
  /// What the source file says of itself, and what its author attached.
  Properties origin, metadata;
  /// In hertz; 0 if it is not known.
  uint32_t sample_rate = 0;
  bool needs_denormals = false;
  /// One for each of `inputs`, `outputs` and `state`.
  std::vector<std::optional<PortTiming>> input_timing, output_timing;
  std::vector<StateSummary> state_details;
  RealTimeObstacles real_time_obstacles;
  std::vector<StateSuggestion> suggested_state;
  BatchingSummary batching;
  std::optional<PoolingSummary> pooling;
};

/// The ports' strings belong to the program.
struct Summary {
  std::string producer;
  uint32_t format_version = 0;
  uint64_t file_bytes = 0;
  uint64_t weight_bytes = 0;
  std::vector<MethodSummary> methods;
  BackendsSummary backends;
};

inline double milliseconds(int64_t samples, uint32_t sample_rate) {
  return 1e3 * static_cast<double>(samples) / sample_rate;
}

/// Of one method, or of all.
Summary summarise(const Program& program, std::optional<size_t> method = std::nullopt);

std::string to_text(const Summary& summary);
std::string to_json(const Summary& summary);

/// The steps of one method, or of all, as a Graphviz graph.
std::string to_dot(const Program& program, std::optional<size_t> method = std::nullopt);

}  // namespace ferrule::tools
