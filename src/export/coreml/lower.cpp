#include "export/coreml/lower.h"

#include <algorithm>

#include "compile/compile_graph.h"
#include "export/aten/lower.h"
#include "export/coreml/table.h"
#include "ir/given_dimensions.h"
#include "ir/ops/transforms.h"
#include "passes/rewriter.h"

namespace ferrule::coreml {
namespace {

size_t erase_nodes(ir::Block& block, const std::function<bool(const ir::Node*)>& picks) {
  size_t count = std::erase_if(block.nodes, picks);
  for (ir::Node* node : block.nodes) {
    for (ir::Block& region : node->regions) count += erase_nodes(region, picks);
  }
  return count;
}

/// A program cannot fail a call, so the checks go, with all that only they need.
void remove_checks(ir::Graph& graph) {
  erase_nodes(graph.body, [](const ir::Node* node) { return node->as<ir::Check>() != nullptr; });
  for (size_t erased = 1; erased > 0;) {
    passes::remove_dead_nodes(graph);
    ir::GivenDimensions used;
    for_each_node(graph.body, [&](const ir::Node& node) {
      used.add(node.op->sizes());
      for (const Value output : node.outputs) used.add(output.shape());
    });
    erased = erase_nodes(graph.body, [&](const ir::Node* node) {
      return node->as<ir::ReadSize>() != nullptr && !used.determine(node->as<ir::ReadSize>()->dimension);
    });
  }
}

/// A mask often holds the least float32, which would keep the scores and their softmax out of float16.
Value with_mask_in_range(passes::Rewriter& /*rewriter*/, const ir::Node& node) {
  constexpr float kBound = 32768;
  const auto* op = node.as<ir::Attention>();
  if (op == nullptr || !node.input(3) || op->zeroes_nan) return {};
  const Value mask = unary(node.input(3), UnaryKind::kClamp, -kBound, kBound);
  return attention(node.input(0), node.input(1), node.input(2), mask, op->scale);
}

/// Integers of 8 and 16 bits are held as int32, so what can overflow needs the cast back, which wraps.
bool may_wrap(const ir::Node& node) {
  const DType dtype = node.output().dtype();
  if (!is_integer(dtype) || size_of(dtype) >= sizeof(int32_t)) return false;
  return node.as<ir::Unary>() != nullptr || node.as<ir::Binary>() != nullptr ||
         node.as<ir::Reduce>() != nullptr || node.as<ir::MatMul>() != nullptr ||
         node.as<ir::Accumulate>() != nullptr || node.as<ir::Scatter>() != nullptr;
}

Values build(const Site& s) {
  if (s.node().outputs.empty() || ir::is_quantised(s.node())) return {};
  if (may_wrap(s.node())) return s.computed_as(DType::kInt32);
  if (Values folded = with_fewer_axes(s); !folded.empty()) return folded;
  const Row* row =
      edge::find_row(s.node().op->name(), {kElementwiseRows, kIndexingRows, kLayerRows, kMovementRows,
                                           kRecurrentRows, kReductionRows, kSourceRows, kWindowRows});
  return row != nullptr ? row->build(s) : Values();
}

/// Tells whether there were any.
bool replace_borrowed_calls(ir::Graph& graph, const edge::Options& options) {
  const std::vector<int> uses = passes::count_uses(graph);
  bool changed = false;
  passes::rewrite(graph, evaluate_constants, [&](passes::Rewriter& rewriter, const ir::Node& node) {
    const auto* made = node.as<edge::AtenCall>();
    if (const Row* row = made != nullptr ? edge::find_row(made->target, {kBorrowedRows}) : nullptr) {
      const Values outputs = row->build({node, rewriter.builder(), options, uses});
      for (size_t i = 0; i < outputs.size(); ++i) rewriter.replace(node.outputs[i], outputs[i]);
      changed = true;
    }
    return Value();
  });
  return changed;
}

/// The ends of int64 stand for "no limit", which those of int32 do as well.
bool has_int32_form(int64_t x) { return fits_int32(x) || x <= kInt64Min + 1 || x >= kInt64Max - 1; }

std::string fault_of(Value x, std::string_view op) {
  if (x.dtype() == DType::kUInt32 || x.dtype() == DType::kUInt64)
    return fmt::format("Core ML has no {}", name_of(x.dtype()));
  if (x.rank() > kMostAxes && op != kAlias && op != "reshape")
    return fmt::format("Core ML takes at most {} axes, not {}", kMostAxes, to_string(x.shape()));
  if (product(x.shape()) == 0)
    return fmt::format("Core ML has no empty tensors, as {} is", to_string(x.shape()));
  const bool only_compares = op == "minimum" || op == "maximum" || op == "less" || op == "less_equal";
  if (x.dtype() == DType::kInt64 && x.constant() != nullptr && !only_compares) {
    const Integers values = x.constant()->compact().integers();
    if (const auto wide = std::ranges::find_if_not(values, has_int32_form); wide != values.end())
      return fmt::format("Core ML's integers have 32 bits, which cannot hold {}", *wide);
  }
  return {};
}

std::string fault_of(const ir::Node& node) {
  const std::string_view op = mil_operator(node);
  if (const auto* made = node.as<edge::AtenCall>(); made != nullptr && op.empty())
    return fmt::format("Core ML has nothing that does what {} does", printable(made->target));
  if (op.empty() && node.regions.empty()) return {};
  Values values = node.inputs;
  values.insert(values.end(), node.outputs.begin(), node.outputs.end());
  for (const ir::Block& region : node.regions)
    values.insert(values.end(), region.results.begin(), region.results.end());
  for (const Value x : values) {
    if (std::string fault = fault_of(x, op); !fault.empty()) return fault;
  }
  return {};
}

}  // namespace

std::vector<std::string> lower(ir::Graph& graph, bool in_halves) {
  remove_checks(graph);
  if (in_halves) passes::rewrite(graph, evaluate_constants, with_mask_in_range);
  const edge::Options options{.own_row = build};
  std::vector<std::string> refusals = edge::try_to_lower(graph, options);
  while (replace_borrowed_calls(graph, options)) refusals = edge::try_to_lower(graph, options);
  for_each_node(graph.body, [&](const ir::Node& node) {
    const std::string fault = fault_of(node);
    const std::string place = node.origin ? node.origin->describe() + ": " : "";
    // One node of the source may have become many.
    const auto is_same_node = [&](const std::string& line) {
      return line.starts_with(node.origin ? place : fault);
    };
    if (!fault.empty() && std::ranges::none_of(refusals, is_same_node)) refusals.push_back(place + fault);
  });
  return refusals;
}

}  // namespace ferrule::coreml
