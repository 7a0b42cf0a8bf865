#include "tools/dataflow.h"

#include <algorithm>

#include "tools/metadata.h"

namespace ferrule::tools {
namespace {

using Edges = std::vector<std::vector<int>>;

/// The buffers of `count` operands from `first`, without those that are left out.
std::vector<int> operand_buffers(const fb::Method& method, const flatbuffers::Vector<int>& operands,
                                 size_t first = 0, size_t count = SIZE_MAX) {
  std::vector<int> buffers;
  for (auto i = static_cast<flatbuffers::uoffset_t>(first); i < operands.size() && i - first < count; ++i) {
    if (operands[i] >= 0) buffers.push_back(method.tensors()->Get(operands[i])->buffer());
  }
  return buffers;
}

std::vector<bool> reachable(const Edges& edges, std::vector<int> pending) {
  std::vector<bool> is_reached(edges.size());
  while (!pending.empty()) {
    const int buffer = pending.back();
    pending.pop_back();
    if (is_reached.at(buffer)) continue;
    is_reached[buffer] = true;
    pending.insert(pending.end(), edges[buffer].begin(), edges[buffer].end());
  }
  return is_reached;
}

}  // namespace

Dataflow::Dataflow(const fb::Method& method)
    : successors_(method.buffers()->size()), depths_(successors_.size()) {
  // The places of h and c among the operands of Recurrent: see format/kernels.fbs.
  constexpr size_t kFirstInitialState = 5;
  constexpr size_t kFirstFinalState = 1;
  Edges copies(successors_.size());
  Edges originals(successors_.size());
  std::vector<int> starts;
  std::vector<int> ends;
  for (const fb::Step* step : items(method.steps())) {
    const bool is_copy = step->kernel_type() == fb::Kernel::Copy || step->kernel_type() == fb::Kernel::Cast;
    const std::vector<int> written = operand_buffers(method, *step->outputs());
    for (const int from : operand_buffers(method, *step->inputs())) {
      for (const int to : written) {
        successors_.at(from).push_back(to);
        depths_.at(to) = std::max(depths_.at(to), depths_[from] + (is_copy ? 0 : 1));
        if (!is_copy) continue;
        copies[from].push_back(to);
        originals[to].push_back(from);
      }
    }
    if (step->kernel_type() != fb::Kernel::Recurrent) continue;
    for (const int buffer : operand_buffers(method, *step->inputs(), kFirstInitialState, 2))
      starts.push_back(buffer);
    for (const int buffer : operand_buffers(method, *step->outputs(), kFirstFinalState))
      ends.push_back(buffer);
  }
  starts_recurrence_ = reachable(originals, starts);
  ends_recurrence_ = reachable(copies, ends);
}

std::vector<bool> Dataflow::reached_from(int buffer) const { return reachable(successors_, {buffer}); }

}  // namespace ferrule::tools
