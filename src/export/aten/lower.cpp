#include "export/aten/lower.h"

#include <algorithm>
#include <set>

#include "compile/compile_graph.h"
#include "export/aten/table.h"
#include "ir/ops/random.h"
#include "partition/delegated.h"
#include "passes/rewriter.h"
#include "passes/widen_halves.h"

namespace ferrule::edge {
namespace {

bool is_finished(const ir::Node& node) {
  return !node.regions.empty() || node.as<AtenCall>() != nullptr || node.as<ir::ReadSize>() != nullptr ||
         node.as<ir::Check>() != nullptr;
}

class Lowering {
 public:
  Lowering(ir::Graph& graph, const Options& options) : graph_(graph), options_(options) {}

  /// Until no node that `picks` is left, but for those that are refused.
  void run(const std::function<bool(const ir::Node&)>& picks) {
    constexpr int kMostSweeps = 64;
    for (int sweeps = 0; sweep(picks); ++sweeps) {
      if (sweeps == kMostSweeps) unsupported("internal error: the way to PyTorch's operators does not end");
    }
  }

  void refuse_wide_unsigned_types() {
    const auto check = [&](const ir::Node& node, const Values& values) {
      for (const Value x : values) {
        if (x && is_wide_unsigned(x.dtype()))
          refuse(node, fmt::format("ExecuTorch's portable kernels do not take {}", name_of(x.dtype())));
      }
    };
    for_each_node(graph_.body, [&](const ir::Node& node) {
      const auto* call = node.as<AtenCall>();
      if (call == nullptr || !call->target.starts_with("aten::")) return;
      check(node, node.inputs);
      check(node, node.outputs);
    });
  }

  const std::vector<std::string>& refusals() const { return refusals_; }

 private:
  bool sweep(const std::function<bool(const ir::Node&)>& picks) {
    const std::vector<int> uses = passes::count_uses(graph_);
    bool changed = false;
    passes::rewrite(graph_, evaluate_constants, [&](passes::Rewriter& rewriter, const ir::Node& node) {
      if (is_finished(node) || refused_.contains(&node) || !picks(node)) return Value();
      try {
        const Values outputs = build({node, rewriter.builder(), options_, uses});
        for (size_t i = 0; i < node.outputs.size(); ++i) rewriter.replace(node.outputs[i], outputs.at(i));
        // What took its place has the effect now, and so it may go.
        if (node.op->has_effect()) node.output().node()->op = std::make_shared<AtenCall>();
        changed = true;
      } catch (const Error& error) {
        refuse(node, error.what());
      }
      return Value();
    });
    return changed;
  }

  Values build(const Site& site) const {
    if (Values own = options_.own_row ? options_.own_row(site) : Values(); !own.empty()) return own;
    const std::string_view name = site.node().op->name();
    if (const Row* row = find_row(name, {kLastRows})) return row->build(site);
    if (const Row* row =
            find_row(name, {kConvolutionRows, kElementwiseRows, kIndexingRows, kLayerRows, kMovementRows,
                            kPoolingRows, kRecurrentRows, kReductionRows, kSelectionRows, kTransformRows})) {
      const Values signed_form = in_signed_types(site);
      return signed_form.empty() ? row->build(site) : signed_form;
    }
    Values parts = site.node().outputs.empty() ? Values() : site.decomposed();
    if (parts.empty()) unsupported("no core operator does what {} does", in_quotes(name));
    return parts;
  }

  void refuse(const ir::Node& node, const std::string& reason) {
    refused_.insert(&node);
    // One node of the source may have become many.
    const std::string line = (node.origin ? node.origin->describe() + ": " : "") + reason;
    if (std::ranges::count(refusals_, line) == 0) refusals_.push_back(line);
  }

  ir::Graph& graph_;
  const Options& options_;
  std::set<const ir::Node*> refused_;
  std::vector<std::string> refusals_;
};

}  // namespace

std::vector<std::string> try_to_lower(ir::Graph& graph, const Options& options) {
  Lowering lowering(graph, options);
  // A decomposition may round to 16 bits on purpose, as quantising does, so it comes before the widening.
  lowering.run(ir::is_quantised);
  passes::widen_halves(graph, evaluate_constants, [](const ir::Node& node) {
    return node.as<AtenCall>() != nullptr || node.as<Delegated>() != nullptr;
  });
  lowering.run([](const ir::Node& node) { return find_row(node.op->name(), {kLastRows}) == nullptr; });
  lowering.run([](const ir::Node& /*node*/) { return true; });
  if (options.portable_only) lowering.refuse_wide_unsigned_types();
  return lowering.refusals();
}

void lower(ir::Graph& graph, const Options& options) {
  std::string lines;
  for (const std::string& refusal : try_to_lower(graph, options)) lines += "\n  " + refusal;
  if (!lines.empty()) unsupported("the edge dialect cannot express:{}", lines);
}

void lower_draws(ir::Graph& graph) {
  const Options options;
  Lowering(graph, options).run([](const ir::Node& node) { return node.as<ir::Draw>() != nullptr; });
}

}  // namespace ferrule::edge
