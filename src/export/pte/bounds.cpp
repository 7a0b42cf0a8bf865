#include "export/pte/bounds.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "ir/error.h"

namespace ferrule::pte_export {
namespace {

bool has_no_bound(const ir::Size& extent) { return extent.range().max == kInt64Max; }

std::string advice_for_input(const std::string& name, const ir::Type& type) {
  std::vector<std::string> flags;
  std::vector<std::string> extents;
  for (const ir::Size& extent : type.shape) {
    extents.push_back(extent.is_constant() ? extent.to_string() : "N");
    const std::string flag = fmt::format("--dim {}=1..MAX", extent);
    if (has_no_bound(extent) && std::ranges::count(flags, flag) == 0) flags.push_back(flag);
  }
  return fmt::format("input {} is {}, with no bound: give {}, or --shape {}={}", in_quotes(name),
                     printable(type.to_string()), printable(fmt::format("{}", fmt::join(flags, " "))),
                     printable(name), fmt::join(extents, "x"));
}

}  // namespace

std::vector<int64_t> largest_shape(const ir::Type& type) {
  const bool is_empty = std::ranges::count(type.shape, ir::Size(0)) > 0;
  std::vector<int64_t> sizes;
  int64_t count = 1;
  for (const ir::Size& extent : type.shape) {
    // Of a dynamic tensor the runtime checks only the number of elements.
    sizes.push_back(is_empty && has_no_bound(extent) ? 1 : std::max<int64_t>(extent.range().max, 0));
    if (sizes.back() == kInt64Max) unsupported("{} has no bound on its size", printable(type.to_string()));
    count = saturating_mul(count, sizes.back());
    if (std::max(count, sizes.back()) > INT32_MAX) {
      unsupported("{} may have more than {} elements: lower the bounds with --dim",
                  printable(type.to_string()), INT32_MAX);
    }
  }
  return sizes;
}

std::vector<std::string> missing_bounds(const ir::Graph& graph, ir::Substitution& growth) {
  std::set<int> seen;
  const auto brings_one_in = [&](ir::Value x) {
    std::vector<ir::Dimension> dimensions;
    for (const ir::Size& extent : growth(x.shape())) {
      if (has_no_bound(extent)) collect_dimensions(extent, dimensions);
    }
    bool is_new = false;
    for (const ir::Dimension& each : dimensions)
      is_new = (each.range.max == kInt64Max && seen.insert(each.id).second) || is_new;
    return is_new;
  };
  std::vector<std::string> lines;
  for (size_t i = 0; i < graph.body.parameters.size(); ++i) {
    const ir::Value input = graph.body.parameters[i];
    // A state's bounds are judged when it becomes a buffer.
    if (std::ranges::count(graph.states, i, &ir::StatePair::input) == 0 && brings_one_in(input))
      lines.push_back(advice_for_input(graph.input_names[i], input.type()));
  }
  for (const ir::StatePair& state : graph.states) brings_one_in(graph.body.parameters[state.input]);
  for_each_node(graph.body, [&](const ir::Node& node) {
    for (const ir::Value output : node.outputs) {
      if (product(output.shape()) == 0 || !brings_one_in(output)) continue;
      const std::string line = (node.origin ? node.origin->describe() + ": " : "") +
                               "the size of its result depends on data, and has no bound: if an input "
                               "settles it, fix that input with --const";
      if (std::ranges::count(lines, line) == 0) lines.push_back(line);
    }
  });
  return lines;
}

}  // namespace ferrule::pte_export
