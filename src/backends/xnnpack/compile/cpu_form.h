// XNNPACK loses NaN, and lacks empty tensors. For such calls a blob also holds its subgraph for the CPU.
#pragma once

#include <map>
#include <vector>

#include "backends/xnnpack/compile/layouts.h"
#include "compile/backend.h"

namespace ferrule::xnnpack {

struct CpuForm {
  std::vector<std::byte> file;
  /// The blob's tensors that it takes after the subgraph's inputs.
  std::vector<int> weights;
};

/// Its inputs and outputs have the orders of `compiled`.
CpuForm compile_cpu_form(const ir::Graph& subgraph, const CompiledSubgraph& compiled,
                         const std::map<size_t, StoredWeight>& weights);

}  // namespace ferrule::xnnpack
