#include "tools/summary.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "base/limits.h"
#include "format/placement.h"
#include "import/pooling.h"
#include "tools/formula.h"
#include "tools/metadata.h"

namespace ferrule::tools {
namespace {

constexpr std::string_view kRandomCallsState = "random_calls";

Cost cost_of(const Formula& formula) {
  return {formula.constant(), formula.constant() ? "" : formula.text(), formula.bound()};
}

Formula flops_of(const fb::Step& step, const std::vector<Formula>& sizes) {
  return step.flops() < 0 ? Formula() : sizes.at(step.flops());
}

/// Keeps the costlier way into each segment. A loop counts for one pass, so every way leads forward.
Formula costliest_path(const fb::Method& method, const std::vector<Formula>& sizes) {
  const auto segments = items(method.segments());
  const auto steps = items(method.steps());
  std::vector<Formula> reaching(segments.size());
  Formula costliest;
  for (int index = 0; index < std::ssize(segments); ++index) {
    const fb::Segment& segment = *segments[index];
    Formula cost = std::move(reaching[index]);
    for (int i = 0; i < segment.step_count(); ++i)
      cost += flops_of(*steps.at(segment.first_step() + i), sizes);
    if (cost.typical() >= costliest.typical()) costliest = cost;
    for (int successor : {segment.next(), segment.condition() >= 0 ? segment.otherwise() : -1}) {
      // The only way back is to a loop's test, whose other way leaves the loop.
      if (successor >= 0 && successor < index) successor = segments[successor]->otherwise();
      if (successor > index && cost.typical() >= reaching[successor].typical()) reaching[successor] = cost;
    }
  }
  return costliest;
}

/// The bytes of the buffers in use at the busiest step.
struct Busiest {
  Formula bytes;
  /// No buffer's size varies, in this step or any other.
  bool is_fixed;
};

Busiest busiest_step(const fb::Method& method, const std::vector<Formula>& sizes) {
  auto buffers = items(method.buffers());
  std::erase_if(buffers, [](const fb::Buffer* buffer) { return buffer->kind() > fb::BufferKind::Output; });
  std::map<int64_t, double> changes;
  bool is_fixed = true;
  for (const fb::Buffer* buffer : buffers) {
    const Formula& bytes = sizes.at(buffer->bytes());
    is_fixed &= bytes.constant().has_value();
    changes[buffer->first()] += bytes.typical();
    changes[int64_t{buffer->last()} + 1] -= bytes.typical();
  }
  int64_t busiest = 0;
  double in_use = 0;
  double most = 0;
  for (const auto& [time, change] : changes) {
    in_use += change;
    if (in_use > most) std::tie(most, busiest) = std::pair(in_use, time);
  }
  Formula total;
  for (const fb::Buffer* buffer : buffers) {
    if (buffer->first() <= busiest && busiest <= buffer->last()) total += sizes[buffer->bytes()];
  }
  return {total, is_fixed};
}

/// Offsets that depend on sizes are chosen at run time, so the formula is that of the busiest step.
Cost arena_cost(const fb::Method& method, const Busiest& busiest) {
  if (busiest.is_fixed) return {method.arena_bytes(), "", method.arena_bytes()};
  return {std::nullopt, busiest.bytes.text(),
          method.arena_bytes() < 0 ? std::nullopt : std::optional(method.arena_bytes())};
}

Properties properties_of(const flatbuffers::Vector<flatbuffers::Offset<fb::Property>>* list) {
  Properties properties;
  for (const fb::Property* entry : items(list))
    properties.emplace_back(entry->key()->str(), entry->value()->str());
  return properties;
}

std::vector<std::optional<PortTiming>> timings_of(const std::vector<const fb::Port*>& ports) {
  std::vector<std::optional<PortTiming>> timings(ports.size());
  for (size_t i = 0; i < ports.size(); ++i) {
    const fb::Timing* timing = ports[i]->timing();
    if (timing == nullptr) continue;
    timings[i] = {timing->axis(),         timing->positions(), timing->samples(), timing->receptive_field(),
                  timing->is_recurrent(), timing->latency(),   timing->lead_in(), timing->period()};
  }
  return timings;
}

std::vector<StateSummary> state_details_of(const fb::Method& method) {
  std::vector<StateSummary> details;
  for (const fb::State* state : items(method.states())) {
    const char* update = state->delegate() >= 0                       ? "backend"
                         : state->update() == fb::StateUpdate::Append ? "append"
                         : state->update() == fb::StateUpdate::Patch  ? "patch"
                                                                      : "swap";
    // The source model has no output for a state that the compiler added.
    const bool is_added = state->next()->name()->size() == 0;
    details.push_back(
        {update, is_added && !state->current()->name()->string_view().starts_with(kRandomCallsState)});
  }
  return details;
}

/// The runtime reserves no room for these, so they grow as if they had no bound.
bool has_vast_buffer_for_data(const fb::Method& method) {
  std::set<int> bound_in_call;
  for (const fb::Segment* segment : items(method.segments())) {
    for (const fb::Binding* binding : items(segment->bindings())) bound_in_call.insert(binding->dimension());
  }
  const auto sizes = items(method.sizes());
  std::vector<bool> is_late;
  for (const fb::Size* size : sizes) {
    const fb::SizeOp op = size->op();
    is_late.push_back(op == fb::SizeOp::Constant ? false
                      : op == fb::SizeOp::Dimension
                          ? bound_in_call.contains(size->a())
                          : is_late.at(size->a()) || is_late.at(size->b()) ||
                                (op == fb::SizeOp::Select && is_late.at(size->c())));
  }
  return std::ranges::any_of(items(method.buffers()), [&](const fb::Buffer* buffer) {
    return is_late.at(buffer->bytes()) && sizes[buffer->bytes()]->max() >= kMostBytesForData;
  });
}

RealTimeObstacles real_time_obstacles_of(const fb::Method& method, const MethodSummary& summary) {
  RealTimeObstacles obstacles;
  const auto add_once = [](std::vector<std::string>& names, const std::string& name) {
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  };
  const auto note_open_axes = [&](const ferrule_port& port) {
    for (size_t axis = 0; axis < port.rank; ++axis) {
      if (port.shape[axis] < 0 && port.max_shape[axis] < 0)
        add_once(obstacles.unbounded_dimensions, port.labels[axis]);
    }
  };
  std::ranges::for_each(summary.inputs, note_open_axes);
  for (size_t i = 0; i < summary.state.size(); ++i) {
    // A history's sizes follow from the inputs'.
    if (!summary.state_details.at(i).is_history) note_open_axes(summary.state[i]);
  }
  obstacles.has_unbounded_buffers = obstacles.unbounded_dimensions.empty() &&
                                    (method.arena_bytes() < 0 || has_vast_buffer_for_data(method));
  for (const fb::DelegateInfo* delegate : items(method.delegates()))
    add_once(obstacles.backends, delegate->backend()->str());
  return obstacles;
}

BatchingSummary batching_of(const ferrule_batching& batching, const std::vector<ferrule_port>& inputs) {
  const auto reason = [](const char* why) {
    return why == nullptr ? "" : *why == '\0' ? "no reason is given" : why;
  };
  BatchingSummary summary{reason(batching.why_not_batched), reason(batching.why_not_packed),
                          reason(batching.why_padding_matters)};
  const auto batched = std::ranges::find_if(inputs, [](const auto& input) { return input.batch_axis >= 0; });
  if (batched != inputs.end()) summary.axis = batched->batch_axis;
  if (batching.mask >= 0) summary.mask = inputs.at(batching.mask).name;
  if (batching.max_packed_length >= 0) summary.max_packed_length = batching.max_packed_length;
  return summary;
}

/// Takes its record out of `origin`.
std::optional<PoolingSummary> take_pooling(Properties& origin) {
  const auto take = [&](const char* key) -> std::optional<std::string> {
    const auto entry =
        std::ranges::find(origin, std::string(kPoolingKeyPrefix) + key, &Properties::value_type::first);
    if (entry == origin.end()) return std::nullopt;
    std::string value = entry->second;
    origin.erase(entry);
    return value;
  };
  const std::optional<std::string> output = take("output");
  if (!output) return std::nullopt;
  return PoolingSummary{*output, take("pool"), take("mask"), take("normalize").has_value()};
}

MethodSummary summarise_method(const Program& program, size_t index, const fb::Method& method,
                               const std::vector<Formula>& sizes) {
  const Busiest busiest = busiest_step(method, sizes);
  MethodSummary summary{.name = method.name()->str(),
                        .inputs = program.ports(FERRULE_INPUT, index),
                        .outputs = program.ports(FERRULE_OUTPUT, index),
                        .state = program.ports(FERRULE_STATE, index),
                        .flops = cost_of(costliest_path(method, sizes)),
                        .arena_bytes = arena_cost(method, busiest),
                        .live_bytes = busiest.is_fixed ? busiest.bytes.constant() : std::nullopt,
                        .origin = properties_of(method.origin()),
                        .metadata = properties_of(method.metadata()),
                        .sample_rate = method.sample_rate(),
                        .needs_denormals = method.needs_denormals(),
                        .input_timing = timings_of(items(method.inputs())),
                        .output_timing = timings_of(items(method.outputs())),
                        .state_details = state_details_of(method),
                        .suggested_state = suggest_state(program, index)};
  summary.real_time_obstacles = real_time_obstacles_of(method, summary);
  summary.batching = batching_of(program.batching(index), summary.inputs);
  summary.pooling = take_pooling(summary.origin);
  std::set<std::tuple<std::string_view, int64_t, int64_t>> listed;
  for (const fb::Dimension* dimension : items(method.dimensions())) {
    // Inputs that share a name but not a size have a dimension each, with the same bounds.
    if (!listed.emplace(dimension->name()->string_view(), dimension->min(), dimension->max()).second)
      continue;
    summary.dimensions.push_back(
        {dimension->name()->str(), dimension->min(),
         dimension->max() < kMaxElements ? std::optional(dimension->max()) : std::nullopt});
  }
  for (const fb::Step* step : items(method.steps())) {
    ++summary.steps;
    ++summary.steps_by_kernel[fb::EnumNameKernel(step->kernel_type())];
  }
  return summary;
}

}  // namespace

Summary summarise(const Program& program, std::optional<size_t> method) {
  const FileHeader header = header_of(program);
  const fb::Program& metadata = metadata_of(program);
  Summary summary{flatbuffers::GetString(metadata.producer()), header.version, program.bytes().size(),
                  header.weights_bytes};
  const auto methods = items(metadata.methods());
  for (size_t i = 0; i < methods.size(); ++i) {
    if (method.value_or(i) != i) continue;
    const std::vector<Formula> sizes = Formula::of_sizes(*methods[i]);
    summary.methods.push_back(summarise_method(program, i, *methods[i], sizes));
  }
  summary.backends = summarise_backends(program, method);
  return summary;
}

}  // namespace ferrule::tools
