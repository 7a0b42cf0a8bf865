#include "tools/option_fit.h"

#include <algorithm>
#include <set>

#include "partition/pattern.h"
#include "tools/summary.h"

namespace ferrule::tools {
namespace {

const ferrule_port* port_named(const std::vector<ferrule_port>& ports, const std::string& name) {
  const auto found = std::ranges::find_if(ports, [&](const ferrule_port& port) { return name == port.name; });
  return found == ports.end() ? nullptr : &*found;
}

/// A streamed axis takes any length, whatever the source model's was.
bool has_extents(const ferrule_port& port, const std::vector<Extent>& extents,
                 const CompileOptions& options) {
  if (extents.size() != port.rank) return false;
  for (size_t axis = 0; axis < port.rank; ++axis) {
    if (static_cast<int>(axis) == port.time_axis && options.stream.contains(port.name)) continue;
    if (extents[axis] == (port.shape[axis] < 0 ? Extent(port.labels[axis]) : Extent(port.shape[axis])))
      continue;
    const auto* name = std::get_if<std::string>(&extents[axis]);
    const auto bounds = name != nullptr ? options.dims.find(*name) : options.dims.end();
    if (bounds == options.dims.end() || bounds->second.min != port.shape[axis]) return false;
  }
  return true;
}

/// An entry may be meant for any of the methods, as when it was compiled.
class Comparer {
 public:
  Comparer(const CompileOptions& options, const Program& program)
      : options_(options), summary_(summarise(program)) {}

  bool fit_shapes(size_t method, std::map<std::string, Shape>& noise_shapes) const {
    for (const auto& [name, extents] : options_.shapes) {
      const ferrule_port* own = port_named(summary_.methods.at(method).inputs, name);
      const ferrule_port* port = own != nullptr ? own : find(&MethodSummary::inputs, name);
      if (port == nullptr) port = find(&MethodSummary::state, name);
      if (port != nullptr ? has_extents(*port, extents, options_) : options_.constants.contains(name))
        continue;
      // A name that the program lacks goes with the noise, whose error lists the inputs.
      if (port != nullptr && own == nullptr) return false;
      Shape& shape = noise_shapes[name];
      for (const Extent& extent : extents) {
        if (!std::holds_alternative<int64_t>(extent)) return false;
        shape.push_back(std::get<int64_t>(extent));
      }
    }
    return true;
  }

  bool has_dims() const {
    for (const auto& [name, bounds] : options_.dims) {
      // A dimension that an option fixed leaves no trace.
      bool is_met = bounds.min == bounds.max || !options_.shapes.empty() || !options_.constants.empty();
      for (const MethodSummary& method : summary_.methods) {
        for (const DimensionSummary& dimension : method.dimensions) {
          if (dimension.name != name) continue;
          if (dimension.min != bounds.min || dimension.max != bounds.max) return false;
          is_met = true;
        }
      }
      if (!is_met) return false;
    }
    return true;
  }

  bool lacks_constant_inputs() const {
    return std::ranges::none_of(options_.constants, [&](const auto& constant) {
      return find(&MethodSummary::inputs, constant.first) || find(&MethodSummary::state, constant.first);
    });
  }

  bool has_outputs() const {
    const std::set<std::string> wanted(options_.outputs.begin(), options_.outputs.end());
    std::set<std::string> missing = wanted;
    for (const MethodSummary& method : summary_.methods) {
      size_t kept = 0;
      for (const ferrule_port& output : method.outputs) {
        const std::string name = method.pooling ? method.pooling->output : output.name;
        kept += wanted.count(name);
        missing.erase(name);
      }
      if (kept > 0 && kept < method.outputs.size()) return false;
      for (const ferrule_port& state : method.state) missing.erase(state.source_output);
    }
    return missing.empty();
  }

  bool has_state() const {
    return std::ranges::all_of(options_.state, [&](const auto& pair) {
      return std::ranges::any_of(summary_.methods, [&](const MethodSummary& method) {
        const ferrule_port* state = port_named(method.state, pair.second);
        return state != nullptr && pair.first == state->source_output;
      });
    });
  }

  bool has_streams() const {
    return std::ranges::all_of(options_.stream, [&](const auto& entry) {
      const ferrule_port* input = find(&MethodSummary::inputs, entry.first);
      return input != nullptr && input->time_axis >= 0 &&
             input->time_axis == entry.second + (entry.second < 0 ? static_cast<int64_t>(input->rank) : 0);
    });
  }

  bool has_backends() const {
    const auto cpu = std::ranges::find(options_.backends, "cpu");
    if (cpu != options_.backends.end() && cpu == options_.backends.begin() && options_.place.empty())
      return !has_delegates();
    return std::all_of(options_.backends.begin(), cpu,
                       [&](const std::string& name) { return was_asked(name); });
  }

  bool has_pins() const {
    for (const auto& [backend, nodes] : summary_.backends.taken) {
      for (const ReportedNode& node : nodes) {
        const auto pin = std::find_if(options_.place.rbegin(), options_.place.rend(), [&](const auto& each) {
          return pattern_matches(each.first, node.node, node.op);
        });
        if (pin == options_.place.rend() || is_wish(pin->second)) continue;
        // What is pinned to a worker may have gone on to one of that worker's backends.
        if (!(backend + ':').starts_with(plain_name(backend_of_pin(pin->second)) + ':')) return false;
      }
    }
    return std::ranges::all_of(options_.place,
                               [&](const auto& pin) { return was_asked(backend_of_pin(pin.second)); });
  }

  bool has_fallback() const {
    return !options_.fallback || summary_.backends.has_fallback || !has_delegates();
  }

  /// The default cannot be told from an option that was left out.
  bool has_precision() const {
    return options_.precision == CompileOptions().precision ||
           options_.precision == summary_.backends.precision;
  }

  bool has_mask() const {
    if (options_.mask.empty() || options_.constants.contains(options_.mask)) return true;
    return find(&MethodSummary::inputs, options_.mask) != nullptr &&
           std::ranges::all_of(summary_.methods, [&](const MethodSummary& method) {
             const auto& mask =
                 method.pooling && method.pooling->mask ? method.pooling->mask : method.batching.mask;
             return port_named(method.inputs, options_.mask) == nullptr || !mask || mask == options_.mask;
           });
  }

  bool has_packing() const {
    return options_.pack || std::ranges::none_of(summary_.methods, [](const MethodSummary& method) {
             return method.batching.why_not_packed.empty();
           });
  }

  bool has_pool() const {
    return options_.pool.empty() || std::ranges::all_of(summary_.methods, [&](const MethodSummary& method) {
             return method.pooling && method.pooling->pool == options_.pool;
           });
  }

  bool has_normalize() const {
    return !options_.normalize || std::ranges::all_of(summary_.methods, [](const MethodSummary& method) {
      return method.pooling && method.pooling->normalize;
    });
  }

 private:
  /// As reports give it.
  static std::string plain_name(std::string_view backend) {
    return std::string(backend.substr(0, backend.ends_with(":cpu") ? backend.rfind(':') : backend.size()));
  }

  bool has_delegates() const { return summary_.backends.used.size() > summary_.backends.used.count("cpu"); }

  bool was_asked(std::string_view backend) const {
    const std::string name = plain_name(backend);
    // A worker that took nothing leaves no trace of its own backends.
    return name == "cpu" || std::ranges::any_of(summary_.backends.taken, [&](const auto& entry) {
             return entry.first == name ||
                    (name.starts_with(entry.first + ':') && !summary_.backends.used.contains(entry.first));
           });
  }

  const ferrule_port* find(std::vector<ferrule_port> MethodSummary::*ports, const std::string& name) const {
    for (const MethodSummary& method : summary_.methods) {
      if (const ferrule_port* port = port_named(method.*ports, name)) return port;
    }
    return nullptr;
  }

  const CompileOptions& options_;
  Summary summary_;
};

}  // namespace

OptionFit fit_options(const CompileOptions& options, const Program& program, size_t method) {
  const Comparer comparer(options, program);
  OptionFit fit;
  const std::pair<const char*, bool> verdicts[] = {
      {"shapes", comparer.fit_shapes(method, fit.noise_shapes)},
      {"dims", comparer.has_dims()},
      {"constants", comparer.lacks_constant_inputs()},
      {"outputs", comparer.has_outputs()},
      {"state", comparer.has_state()},
      {"stream", comparer.has_streams()},
      {"backend", comparer.has_backends()},
      {"place", comparer.has_pins()},
      {"fallback", comparer.has_fallback()},
      {"precision", comparer.has_precision()},
      {"mask", comparer.has_mask()},
      {"pack", comparer.has_packing()},
      {"pool", comparer.has_pool()},
      {"normalize", comparer.has_normalize()},
  };
  for (const auto& [keyword, is_met] : verdicts) {
    if (!is_met) fit.unmet.emplace_back(keyword);
  }
  if (!options.constants.empty()) fit.unverifiable.emplace_back("constants");
  if (!options.optimize) fit.unverifiable.emplace_back("optimize");
  return fit;
}

}  // namespace ferrule::tools
