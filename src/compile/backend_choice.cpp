#include "compile/backend_choice.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "backends/remote/compile/remote_compiler.h"
#include "backends/vulkan/compile/vulkan_compiler.h"
#include "backends/xnnpack/compile/xnnpack_compiler.h"
#include "ir/error.h"
#include "partition/pattern.h"

namespace ferrule {
namespace {

using BackendPointer = std::shared_ptr<const CompileBackend>;

struct BuiltinBackend {
  std::string_view name;
  BackendPointer (*make)(const CompileOptions& options);
};

/// The compile halves. backends/builtin.cpp lists the run halves.
const std::vector<BuiltinBackend>& builtin_backends() {
  static const std::vector<BuiltinBackend> all = {
      {"xnnpack", [](const CompileOptions& /*options*/) { return xnnpack::make_compiler(); }},
      {"vulkan", vulkan::make_compiler},
  };
  return all;
}

constexpr std::string_view kRemote = "remote";
constexpr size_t kDeepestNesting = 8;

/// The backends of one processor. A name such as remote:vulkan asks something of the next one.
class Chooser {
 public:
  using Pins = std::vector<std::pair<std::string, std::string>>;

  explicit Chooser(const CompileOptions& options) : options_(options) {}

  Placement choose(const std::vector<std::string>& names, const Pins& pins) {
    std::map<std::string, BackendPointer, std::less<>> made{{"cpu", nullptr}};
    const auto backend_for = [&](const std::string& name) {
      const std::string own = inner_name(name) ? std::string(kRemote) : name;
      if (!made.contains(own)) made[own] = own == kRemote ? make_remote(names, pins) : make(own);
      return made[own];
    };
    Placement placement;
    bool is_all_taken = false;
    for (const std::string& name : names) {
      const BackendPointer backend = backend_for(name);
      // The CPU takes every node, so nothing is left for a backend after it.
      is_all_taken = is_all_taken || backend == nullptr;
      if (!is_all_taken && std::ranges::count(placement.preferred, backend) == 0)
        placement.preferred.push_back(backend);
    }
    for (const auto& [pattern, target] : pins)
      placement.pins.push_back({pattern, backend_for(std::string(backend_of_pin(target))), is_wish(target)});
    return placement;
  }

 private:
  /// What a name asks of the worker, if it is meant for one.
  static std::optional<std::string> inner_name(const std::string& name) {
    if (name == kRemote) return "cpu";
    if (!name.starts_with(std::string(kRemote) + ":")) return std::nullopt;
    return name.substr(kRemote.size() + 1);
  }

  BackendPointer make_remote(const std::vector<std::string>& names, const Pins& pins) {
    if (++depth_ > kDeepestNesting) unsupported("remote backends nest at most {} deep", kDeepestNesting);
    std::vector<std::string> inner_names;
    for (const std::string& name : names) {
      if (const auto inner = inner_name(name)) inner_names.push_back(*inner);
    }
    Pins inner_pins;
    for (const auto& [pattern, target] : pins) {
      if (const auto inner = inner_name(std::string(backend_of_pin(target))))
        inner_pins.emplace_back(pattern, *inner + (is_wish(target) ? "?" : ""));
    }
    return remote::make_compiler(choose(inner_names, inner_pins), options_.optimize,
                                 product_precision(options_));
  }

  BackendPointer make(const std::string& name) {
    std::vector<std::string> known{"cpu"};
    for (const BackendPointer& backend : options_.extra_backends) {
      if (backend->name() == name) return backend;
      known.push_back(printable(backend->name()));
    }
    for (const BuiltinBackend& backend : builtin_backends()) {
      known.emplace_back(backend.name);
      if (backend.name == name) return backend.make(options_);
    }
    unsupported("there is no backend {}: this version has {}, remote, and remote:NAME", in_quotes(name),
                fmt::join(known, ", "));
  }

  const CompileOptions& options_;
  size_t depth_ = 0;
};

void require_match(const Pin& pin, const std::vector<std::unique_ptr<ir::Graph>>& graphs) {
  std::set<std::string> operators;
  bool has_match = false;
  for (const auto& graph : graphs) {
    for_each_node(graph->body, [&](const ir::Node& node) {
      if (node.origin == nullptr) return;
      has_match = has_match || pin.matches(*node.origin);
      operators.insert(printable(node.origin->op));
    });
  }
  if (has_match) return;
  fail("--place {} matches no node's name or operator; the operators that do work are: {}",
       in_quotes(pin.pattern), fmt::join(operators, ", "));
}

}  // namespace

cpu::Precision product_precision(const CompileOptions& options) {
  if (options.precision == "int8") return cpu::Precision::kInt8;
  return options.precision == "bf16" ? cpu::Precision::kBFloat16 : cpu::Precision::kFloat32;
}

Placement choose_backends(const CompileOptions& options) {
  Placement placement = Chooser(options).choose(options.backends, options.place);
  if (options.precision != "fp32" && options.precision != "fp16" &&
      product_precision(options) == cpu::Precision::kFloat32)
    unsupported("there is no precision {}: this version has fp32, fp16, bf16 and int8",
                in_quotes(options.precision));
  return placement;
}

Placement fit_to_graphs(Placement placement, const std::vector<std::unique_ptr<ir::Graph>>& graphs) {
  for (const Pin& pin : placement.pins) {
    if (!pin.is_wish) require_match(pin, graphs);
  }
  std::set<std::string> seen;
  for (const auto& graph : graphs) {
    for (const ir::StatePair& pair : graph->states) {
      const std::string& name = graph->input_names[pair.input];
      if (!seen.insert(name).second) placement.shared_states.insert(name);
    }
  }
  return placement;
}

}  // namespace ferrule
