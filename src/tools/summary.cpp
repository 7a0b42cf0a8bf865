#include "tools/summary.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>

#include "base/limits.h"
#include "tools/formula.h"
#include "tools/metadata.h"
#include "tools/wording.h"

namespace ferrule::tools {
namespace {

constexpr size_t kLongestPrintedFormula = 200;
constexpr size_t kLongestPrintedProperty = 80;

Cost cost_of(const Formula& formula) {
  return {formula.constant(), formula.constant() ? "" : formula.text(), formula.bound()};
}

Formula flops_of(const fb::Step& step, const std::vector<Formula>& sizes) {
  return step.flops() < 0 ? Formula() : sizes.at(step.flops());
}

/// Visits each segment after all that lead to it, and keeps the costlier way in.
Formula costliest_path(const fb::Method& method, const std::vector<Formula>& sizes) {
  const auto segments = items(method.segments());
  const auto steps = items(method.steps());
  const auto successors = [&](size_t index) {
    std::vector<int> result = {segments[index]->next()};
    if (segments[index]->condition() >= 0) result.push_back(segments[index]->otherwise());
    std::erase_if(result, [](int successor) { return successor < 0; });
    return result;
  };
  std::vector<size_t> ways_in(segments.size());
  for (size_t i = 0; i < segments.size(); ++i) {
    for (const int successor : successors(i)) ++ways_in.at(successor);
  }
  std::vector<size_t> ready;
  for (size_t i = 0; i < segments.size(); ++i) {
    if (ways_in[i] == 0) ready.push_back(i);
  }
  std::vector<Formula> reaching(segments.size());
  Formula costliest;
  while (!ready.empty()) {
    const size_t index = ready.back();
    ready.pop_back();
    Formula cost = reaching[index];
    for (int i = 0; i < segments[index]->step_count(); ++i) {
      cost += flops_of(*steps.at(segments[index]->first_step() + i), sizes);
    }
    if (cost.typical() >= costliest.typical()) costliest = cost;
    for (const int successor : successors(index)) {
      if (cost.typical() >= reaching[successor].typical()) reaching[successor] = cost;
      if (--ways_in[successor] == 0) ready.push_back(successor);
    }
  }
  return costliest;
}

/// Offsets that depend on sizes are chosen at run time, so the formula is that of the buffers in use at the
/// busiest step.
Cost arena_cost(const fb::Method& method, const std::vector<Formula>& sizes) {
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
  if (is_fixed) return {method.arena_bytes(), "", method.arena_bytes()};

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
  return {std::nullopt, total.text(),
          method.arena_bytes() < 0 ? std::nullopt : std::optional(method.arena_bytes())};
}

/// Leaves FLOPs in `flops_share`, for `share_out` to divide.
void count_backends(const fb::Method& method, const std::vector<Formula>& sizes,
                    std::map<std::string, BackendUse>& backends) {
  const auto delegates = items(method.delegates());
  for (const fb::DelegateInfo* delegate : delegates) {
    BackendUse& use = backends[delegate->backend()->str()];
    ++use.subgraphs;
    use.nodes += delegate->nodes();
  }
  if (delegates.empty() || method.cpu_nodes() > 0) backends["cpu"].nodes += method.cpu_nodes();
  bool follows_cpu_step = false;
  for (const fb::Step* step : items(method.steps())) {
    const fb::Delegate* delegate = step->kernel_as_Delegate();
    BackendUse& use =
        backends[delegate != nullptr ? delegates.at(delegate->index())->backend()->str() : "cpu"];
    use.flops_share += flops_of(*step, sizes).typical();
    if (delegate == nullptr && !follows_cpu_step) ++use.subgraphs;
    follows_cpu_step = delegate == nullptr;
  }
}

void share_out(std::map<std::string, BackendUse>& backends) {
  double total = 0;
  for (const auto& [name, use] : backends) total += use.flops_share;
  for (auto& [name, use] : backends) {
    use.flops_share = total > 0 && std::isfinite(total) ? use.flops_share / total
                                                        : 1 / static_cast<double>(backends.size());
  }
}

Properties properties_of(const flatbuffers::Vector<flatbuffers::Offset<fb::Property>>* list) {
  Properties properties;
  for (const fb::Property* entry : items(list))
    properties.emplace_back(entry->key()->str(), entry->value()->str());
  return properties;
}

MethodSummary summarise_method(const Program& program, size_t index, const fb::Method& method,
                               const std::vector<Formula>& sizes) {
  MethodSummary summary{.name = method.name()->str(),
                        .inputs = program.ports(FERRULE_INPUT, index),
                        .outputs = program.ports(FERRULE_OUTPUT, index),
                        .state = program.ports(FERRULE_STATE, index),
                        .flops = cost_of(costliest_path(method, sizes)),
                        .arena_bytes = arena_cost(method, sizes),
                        .origin = properties_of(method.origin()),
                        .metadata = properties_of(method.metadata())};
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

/// A value may be a whole vocabulary or licence.
std::string shortened(const std::string& text) {
  if (text.size() <= kLongestPrintedProperty) return text;
  size_t end = kLongestPrintedProperty;
  while (end > 0 && (static_cast<unsigned char>(text[end]) & 0xC0U) == 0x80U) --end;  // inside a character
  return text.substr(0, end) + "...";
}

std::string state_source_text(const ferrule_port& state) {
  return *state.source_output != '\0' ? std::string("fed by ") + state.source_output
                                      : "keys the random draws";
}

std::string method_text(const MethodSummary& method) {
  std::vector<std::vector<std::string>> ports;
  const auto list = [&](const char* kind, const std::vector<ferrule_port>& group, bool is_state) {
    for (const ferrule_port& port : group) {
      ports.push_back({kind, port.name, ferrule_dtype_name(port.dtype), port_shape_text(port),
                       is_state ? state_source_text(port) : ""});
    }
  };
  list("input ", method.inputs, false);
  list("output", method.outputs, false);
  list("state ", method.state, true);

  std::vector<std::string> dimensions;
  for (const auto& [name, min, max] : method.dimensions) {
    dimensions.push_back(fmt::format("{}={}..{}", name, min, max ? std::to_string(*max) : ""));
  }
  std::vector<std::string> kernels;
  for (const auto& [kernel, steps] : method.steps_by_kernel)
    kernels.push_back(fmt::format("{} {}", steps, kernel));
  std::vector<std::vector<std::string>> facts;
  if (!dimensions.empty()) facts.push_back({"dims", joined(dimensions, " ")});
  facts.push_back(
      {"steps", std::to_string(method.steps) + (kernels.empty() ? "" : ": " + joined(kernels, ", "))});
  facts.push_back({"FLOPs ", cost_text(method.flops, "FLOP")});
  facts.push_back({"arena", cost_text(method.arena_bytes, "B")});
  std::vector<std::vector<std::string>> properties;
  for (const auto& [key, value] : method.origin) {
    if (!value.empty()) properties.push_back({"source", key + ": " + shortened(value)});
  }
  for (const auto& [key, value] : method.metadata)
    properties.push_back({"meta  ", shortened(key) + ": " + shortened(value)});
  return "method " + printable(method.name) + '\n' + table_text(ports, "<<<<<", "  ") +
         table_text(facts, "<<", "  ") + table_text(properties, "<<", "  ");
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
    count_backends(*methods[i], sizes, summary.backends);
  }
  share_out(summary.backends);
  return summary;
}

std::string to_text(const Summary& summary) {
  std::vector<std::vector<std::string>> facts = {
      {"file", fmt::format("{}, format {}, written by {}",
                           quantity_text(static_cast<double>(summary.file_bytes), "B"),
                           summary.format_version, summary.producer)},
      {"weights", quantity_text(static_cast<double>(summary.weight_bytes), "B")}};
  for (const auto& [name, use] : summary.backends) {
    facts.push_back(
        {"backend", fmt::format("{}: {} nodes in {} subgraph{}, {:.0f}% of the FLOPs", name, use.nodes,
                                use.subgraphs, use.subgraphs == 1 ? "" : "s", 100 * use.flops_share)});
  }
  std::string text = table_text(facts, "<<");
  for (const MethodSummary& method : summary.methods) text += '\n' + method_text(method);
  return text;
}

}  // namespace ferrule::tools
