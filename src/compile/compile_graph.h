// The way from an imported graph to a method of a file.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "backends/cpu/compile/precision.h"
#include "compile/writer.h"
#include "ferrule/custom.hpp"
#include "partition/placement.h"

namespace ferrule {

struct GraphOptions {
  Placement placement;
  bool optimize = true;
  /// As in CompileOptions.
  size_t rewrite_limit = SIZE_MAX;
  std::function<void(std::string_view stage, double done)> on_progress = nullptr;
  std::span<const custom::Pass> passes = {};
  cpu::Precision precision = cpu::Precision::kFloat32;
  /// For a backend that runs the CPU's steps in its own way, and has no chains of convolutions or narrow
  /// products.
  bool keeps_plain_products = false;
};

/// Rewrites the graph as it goes.
void add_method(ir::Graph& graph, const GraphOptions& options, Draft& draft);

/// The two halves of that: the target-neutral rewrites, and the rest.
void optimise(ir::Graph& graph, const GraphOptions& options);
std::vector<BackendReport> add_optimised_method(ir::Graph& graph, const GraphOptions& options, Draft& draft);

/// An ir::Evaluator. It runs the CPU's kernels on the baseline instruction set, so that a file's bytes do not
/// depend on the machine that wrote it.
std::vector<ir::Tensor> evaluate_constants(ir::Graph& graph);

}  // namespace ferrule
