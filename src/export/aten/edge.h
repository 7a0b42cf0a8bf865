// The one way back from the IR to PyTorch's operators. What it gives is in the edge dialect: functional core
// operators, with copies in the place of views.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "import/aten/program.h"
#include "ir/graph.h"

namespace ferrule::edge {

class Site;

struct Options {
  /// Leaves out the few core operators and element types that ExecuTorch's portable library lacks. A node
  /// then takes a slower formula, or is refused.
  bool portable_only = false;
  /// Is asked before the table, and returns nothing for a node that it leaves to the table. This is how the
  /// Delegated nodes that partition() makes become calls of a blob.
  std::function<ir::Values(const Site& site)> own_row;
};

/// Names are unique across a program's graphs, except that an inner graph takes what it needs from around it
/// under the same name.
///
/// Sizes are computed by aten::sym_size.int, aten::_local_scalar_dense and Python's arithmetic, and checked
/// by aten::_assert_scalar. Regions are the graphs of higher_order::cond, while_loop and scan.
struct Translation {
  aten::Program program;
  /// By name. Dimensions, and with them all sizes, know their bounds.
  std::map<std::string, ir::Type> tensors;
  std::map<std::string, ir::Size> numbers;
  /// By node, for those that come from a node of the source.
  std::map<std::string, std::shared_ptr<const ir::Origin>> origins;
};

/// The graph of a source with one method, streamed if the options ask, after the target-neutral rewrites.
std::unique_ptr<ir::Graph> neutral_graph(const Source& source, const CompileOptions& options);

/// Uses the graph up. Each state becomes a buffer that an output changes. Fails with every node that cannot
/// be expressed.
Translation translate(ir::Graph& graph, const Options& options = {});

/// Both steps. Where the source is a graph in memory, its weights that come through unchanged keep their
/// names and kinds. Constants may be views of the source's bytes.
Translation translate(const Source& source, const CompileOptions& compile_options = {},
                      const Options& options = {});

}  // namespace ferrule::edge
