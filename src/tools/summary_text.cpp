// A summary as `inspect` prints it.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "tools/summary.h"
#include "tools/wording.h"

namespace ferrule::tools {
namespace {

constexpr size_t kLongestPrintedFormula = 200;
/// A value may be a whole vocabulary or licence.
constexpr size_t kLongestPrintedProperty = 80;
/// More would bury the model's own ports.
constexpr size_t kMostListedHistories = 3;

using Rows = std::vector<std::vector<std::string>>;

std::string port_shape_text(const ferrule_port& port) {
  std::vector<std::string> sizes;
  for (size_t axis = 0; axis < port.rank; ++axis) {
    sizes.push_back(port.shape[axis] < 0 ? port.labels[axis] : std::to_string(port.shape[axis]));
  }
  return '[' + joined(sizes, ", ") + ']';
}

std::string cost_text(const Cost& cost, const char* unit) {
  if (cost.exact) return quantity_text(static_cast<double>(*cost.exact), unit);
  const bool is_short = !cost.formula.empty() && cost.formula.size() <= kLongestPrintedFormula;
  std::string text = is_short ? cost.formula + ' ' + unit : "depends on the dimensions";
  if (cost.bound) text += ", at most " + quantity_text(static_cast<double>(*cost.bound), unit);
  return text;
}

std::string update_text(std::string_view update) {
  return update == "append"    ? "appended in place"
         : update == "patch"   ? "patched in place"
         : update == "backend" ? "held by its backend"
                               : "rewritten whole";
}

std::string state_text(const ferrule_port& state, const StateSummary& details) {
  const std::string source = details.is_history             ? "a layer's history"
                             : *state.source_output != '\0' ? std::string("fed by ") + state.source_output
                                                            : "keys the random draws";
  return source + ", " + update_text(details.update);
}

std::string histories_text(const MethodSummary& method) {
  std::map<std::string, size_t> counts;
  double bytes = 0;
  for (size_t i = 0; i < method.state.size(); ++i) {
    if (!method.state_details[i].is_history) continue;
    const ferrule_port& port = method.state[i];
    ++counts[update_text(method.state_details[i].update)];
    auto own_bytes = static_cast<double>(ferrule_dtype_size(port.dtype));
    for (size_t axis = 0; axis < port.rank; ++axis) {
      const int64_t most = port.shape[axis] >= 0 ? port.shape[axis] : port.max_shape[axis];
      own_bytes *= most >= 0 ? static_cast<double>(most) : std::numeric_limits<double>::infinity();
    }
    bytes += own_bytes;
  }
  std::vector<std::string> parts;
  for (const auto& [update, count] : counts) parts.push_back(fmt::format("{} {}", count, update));
  return "the layers' histories: " + joined(parts, ", ") +
         (std::isfinite(bytes) ? "; at most " + quantity_text(bytes, "B") : "");
}

std::string ports_text(const MethodSummary& method) {
  Rows rows;
  const auto add = [&](const char* kind, const ferrule_port& port, const std::string& remark) {
    rows.push_back({kind, port.name, ferrule_dtype_name(port.dtype), port_shape_text(port), remark});
  };
  for (const ferrule_port& port : method.inputs) add("input ", port, "");
  for (const ferrule_port& port : method.outputs) add("output", port, "");
  const bool lists_histories = std::cmp_less_equal(
      std::ranges::count(method.state_details, true, &StateSummary::is_history), kMostListedHistories);
  for (size_t i = 0; i < method.state.size(); ++i) {
    if (lists_histories || !method.state_details[i].is_history)
      add("state ", method.state[i], state_text(method.state[i], method.state_details[i]));
  }
  return table_text(rows, "<<<<<", "  ") +
         (lists_histories ? "" : "  state   " + histories_text(method) + '\n');
}

std::string samples_text(int64_t samples, uint32_t sample_rate) {
  const std::string text = counted(samples, "sample");
  if (sample_rate == 0 || samples == 0) return text;
  return fmt::format("{} ({:.2f} ms)", text, milliseconds(samples, sample_rate));
}

std::string timing_text(const PortTiming& timing, bool is_output, uint32_t sample_rate) {
  std::string text = fmt::format("time axis {}, {} for every {}", timing.axis, timing.positions,
                                 timing.samples == 1 ? "sample" : samples_text(timing.samples, sample_rate));
  if (!is_output) return text;
  return text + fmt::format(", receptive field {}{}, latency {}",
                            samples_text(timing.receptive_field, sample_rate),
                            timing.is_recurrent ? " and a recurrent layer's memory" : "",
                            samples_text(timing.latency, sample_rate));
}

std::string stream_text(const MethodSummary& method) {
  Rows rows;
  const auto list = [&](const auto& ports, const auto& timings, bool are_outputs) {
    for (size_t i = 0; i < ports.size(); ++i) {
      if (timings[i])
        rows.push_back({"stream", ports[i].name, timing_text(*timings[i], are_outputs, method.sample_rate)});
    }
  };
  list(method.inputs, method.input_timing, false);
  list(method.outputs, method.output_timing, true);
  return table_text(rows, "<<<", "  ");
}

std::string real_time_text(const RealTimeObstacles& obstacles) {
  if (obstacles.empty()) return "real time on one thread: no allocation, lock or system call";
  std::vector<std::string> reasons;
  if (!obstacles.backends.empty())
    reasons.push_back("part of it runs on " + joined(obstacles.backends, ", "));
  if (obstacles.has_unbounded_buffers)
    reasons.emplace_back("a size that depends on data has no bound, or a vast one");
  std::vector<std::string> flags;
  for (const std::string& name : obstacles.unbounded_dimensions)
    flags.push_back(flag_text("--dim", name + "=MIN..MAX"));
  if (!flags.empty()) reasons.push_back("it needs bounds: " + joined(flags, " "));
  return "not real time, since " + joined(reasons, ", and ");
}

std::string batch_text(const BatchingSummary& batching) {
  if (!batching.why_not_batched.empty()) return "cannot be batched: " + batching.why_not_batched;
  return "can be batched" + (batching.axis ? fmt::format(" along axis {}", *batching.axis) : "");
}

std::string pack_text(const BatchingSummary& batching) {
  if (!batching.why_not_packed.empty()) return "cannot be packed: " + batching.why_not_packed;
  return "can be packed, " + (batching.max_packed_length
                                  ? fmt::format("at lengths up to {}", *batching.max_packed_length)
                                  : "at any length");
}

std::string padding_text(const std::string& mask, const std::string& why_it_matters) {
  return mask + ", whose padding " +
         (why_it_matters.empty() ? "can be dropped" : "is kept: " + why_it_matters);
}

std::string pooling_text(const PoolingSummary& pooling) {
  const char* part = !pooling.pool ? "" : pooling.pool == "cls" ? "the first position of " : "the mean of ";
  return part + pooling.output + (pooling.mask ? " under " + *pooling.mask : "") +
         (pooling.normalize ? ", scaled to length 1" : "");
}

std::string method_text(const MethodSummary& method) {
  std::vector<std::string> dimensions;
  for (const auto& [name, min, max] : method.dimensions) {
    dimensions.push_back(fmt::format("{}={}..{}", name, min, max ? std::to_string(*max) : ""));
  }
  std::vector<std::string> kernels;
  for (const auto& [kernel, steps] : method.steps_by_kernel)
    kernels.push_back(fmt::format("{} {}", steps, kernel));
  std::vector<std::vector<std::string>> facts;
  if (method.needs_denormals)
    facts.push_back({"floats", "denormals are kept, since the model has one as a constant"});
  if (method.sample_rate != 0) facts.push_back({"rate", fmt::format("{} Hz", method.sample_rate)});
  if (!dimensions.empty()) facts.push_back({"dims", joined(dimensions, " ")});
  facts.push_back(
      {"steps", std::to_string(method.steps) + (kernels.empty() ? "" : ": " + joined(kernels, ", "))});
  facts.push_back({"FLOPs ", cost_text(method.flops, "FLOP")});
  facts.push_back({"arena", cost_text(method.arena_bytes, "B")});
  facts.push_back({"calls", real_time_text(method.real_time_obstacles)});
  const BatchingSummary& batching = method.batching;
  facts.push_back({"batch", batch_text(batching)});
  facts.push_back({"pack", pack_text(batching)});
  if (batching.mask) facts.push_back({"mask", padding_text(*batching.mask, batching.why_padding_matters)});
  if (method.pooling) facts.push_back({"pool", pooling_text(*method.pooling)});
  if (!method.suggested_state.empty())
    facts.push_back({"hint", "to keep what looks like state: " + state_flags(method.suggested_state)});
  Rows properties;
  for (const auto& [key, value] : method.origin) {
    if (!value.empty())
      properties.push_back({"source", key + ": " + shortened(value, kLongestPrintedProperty)});
  }
  for (const auto& [key, value] : method.metadata)
    properties.push_back({"meta  ", shortened(key, kLongestPrintedProperty) + ": " +
                                        shortened(value, kLongestPrintedProperty)});
  return "method " + printable(method.name) + '\n' + ports_text(method) + stream_text(method) +
         table_text(facts, "<<", "  ") + table_text(properties, "<<", "  ");
}

}  // namespace

std::string to_text(const Summary& summary) {
  std::vector<std::vector<std::string>> facts = {
      {"file", fmt::format("{}, format {}, written by {}",
                           quantity_text(static_cast<double>(summary.file_bytes), "B"),
                           summary.format_version, summary.producer)},
      {"weights", quantity_text(static_cast<double>(summary.weight_bytes), "B")}};
  std::ranges::move(backend_facts(summary.backends), std::back_inserter(facts));
  std::string text = table_text(facts, "<<");
  for (const MethodSummary& method : summary.methods) text += '\n' + method_text(method);
  return text;
}

}  // namespace ferrule::tools
