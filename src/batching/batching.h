// Works out how a method's requests may run together. ferrule_batching in runtime.h says what each finding
// promises.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "batching/port_axes.h"
#include "ferrule/compiler.hpp"
#include "ir/builder.h"

namespace ferrule::batching {

struct Findings {
  /// An empty reason means yes.
  std::string why_not_batched;
  std::string why_not_packed;
  std::string why_padding_matters;
  /// Empty for a method with state.
  std::vector<PortAxes> inputs;
  std::vector<PortAxes> outputs;
  std::optional<size_t> mask;
  std::unique_ptr<ir::Graph> packed;
  int64_t max_packed_length = -1;
};

/// Imports and rewrites the same model again, with these shapes for some inputs.
using Reopen =
    std::function<std::unique_ptr<ir::Graph>(const std::map<std::string, std::vector<Extent>>& shapes)>;

/// For a graph that has been through the target-neutral rewrites. What cannot be shown is a reason, and no
/// error.
Findings examine(const ir::Graph& graph, const CompileOptions& options, const Reopen& reopen,
                 const ir::Evaluator& evaluator);

/// Fails if the options name a mask that no graph has, or that is not [batch, length].
void check_mask(const CompileOptions& options, const std::vector<std::unique_ptr<ir::Graph>>& graphs);

}  // namespace ferrule::batching
