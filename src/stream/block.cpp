#include "stream/block.h"

#include <optional>

#include "import/import.h"

namespace ferrule::stream {

ir::Size signal_length(const ir::Graph& graph) {
  std::optional<ir::Size> length;
  for (size_t i = 0; i < graph.input_names.size(); ++i) {
    const auto timing = graph.input_timing.find(graph.input_names[i]);
    if (timing == graph.input_timing.end()) continue;
    const ir::Size& own = graph.body.parameters[i].extent(timing->second.axis);
    if (length && *length != own) {
      unsupported("streamed inputs must be equally long, but {} has the length {} and another has {}",
                  in_quotes(graph.input_names[i]), printable(own.to_string()),
                  printable(length->to_string()));
    }
    length = own;
  }
  return length.value_or(0);
}

ir::Size block_size(ir::Graph& graph, const CompileOptions& options) {
  std::optional<Extent> given;
  for (const auto& [input, timing] : graph.input_timing) {
    const auto shape = options.shapes.find(input);
    if (shape == options.shapes.end()) continue;
    const Extent& own = shape->second[static_cast<size_t>(timing.axis)];
    if (given && *given != own) fail("--shape gives the streamed inputs blocks of different sizes");
    given = own;
  }
  const ir::Size length = signal_length(graph);
  const std::string declared = length.is_constant() ? kBlockDimension : length.as_dimension()->name;
  const std::string* chosen = given ? std::get_if<std::string>(&*given) : nullptr;
  const std::string& name = chosen != nullptr ? *chosen : declared;

  ir::Range range{0, kInt64Max};
  if (given && chosen == nullptr) range = {std::get<int64_t>(*given), std::get<int64_t>(*given)};
  for (const auto& [bounded, bounds] : options.dims) {
    if (bounded != name && bounded != declared && bounded != kBlockDimension) continue;
    range = {std::max(range.min, bounds.min), std::min(range.max, bounds.max)};
    if (range.min > range.max) {
      fail("--dim gives {} the bounds {}..{}, which another option for the size of a block contradicts",
           in_quotes(bounded), bounds.min, bounds.max);
    }
  }
  return range.min == range.max ? ir::Size(range.min) : graph.new_dimension(name, range);
}

}  // namespace ferrule::stream
