#include "tools/backend_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "tools/formula.h"
#include "tools/metadata.h"
#include "tools/wording.h"

namespace ferrule::tools {
namespace {

constexpr size_t kMostListedReasons = 8;
constexpr size_t kMostNodesForAReason = 3;
constexpr size_t kLongestPrintedName = 40;
constexpr size_t kLongestPrintedReason = 160;

/// Leaves FLOPs in `flops_share`, for `share_out` to divide.
void count_work(const fb::Method& method, std::map<std::string, BackendUse>& backends) {
  for (const fb::BackendReport* report : items(method.backends())) {
    if (report->subgraphs() == 0 && (report->name()->str() != "cpu" || method.delegates()->size() > 0))
      continue;
    BackendUse& use = backends[report->name()->str()];
    use.subgraphs += report->subgraphs();
    use.nodes += report->nodes();
    use.flops_share += report->flops();
  }
  if (method.backends()->size() > 0) return;
  BackendUse& use = backends["cpu"];
  use.subgraphs += method.steps()->size() > 0 ? 1 : 0;
  use.nodes += method.cpu_nodes();
  const std::vector<Formula> sizes = Formula::of_sizes(method);
  for (const fb::Step* step : items(method.steps()))
    use.flops_share += step->flops() < 0 ? 0 : sizes.at(step->flops()).typical();
}

void share_out(std::map<std::string, BackendUse>& backends) {
  double total = 0;
  for (const auto& [name, use] : backends) total += use.flops_share;
  for (auto& [name, use] : backends) {
    use.flops_share = total > 0 && std::isfinite(total) ? use.flops_share / total
                                                        : 1 / static_cast<double>(backends.size());
  }
}

void list_nodes(const fb::Method& method, BackendsSummary& summary) {
  for (const fb::BackendReport* report : items(method.backends())) {
    const std::string name = report->name()->str();
    std::vector<ReportedNode>& taken = summary.taken[name];
    for (const fb::SourceNode* node : items(report->taken()))
      taken.push_back({method.name()->str(), node->node()->str(), node->op()->str(), ""});
    if (name == "cpu") continue;
    std::vector<ReportedNode>& refused = summary.refused[name];
    for (const fb::Refusal* node : items(report->refusals()))
      refused.push_back(
          {method.name()->str(), node->node()->str(), node->op()->str(), node->reason()->str()});
  }
}

std::string examples_text(const std::vector<const ReportedNode*>& nodes) {
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(nodes.size(), kMostNodesForAReason); ++i) {
    names.push_back(fmt::format("\"{}\" ({})", shortened(nodes[i]->node, kLongestPrintedName),
                                shortened(nodes[i]->op, kLongestPrintedName)));
  }
  if (nodes.size() > names.size()) names.push_back(fmt::format("and {} more", nodes.size() - names.size()));
  return joined(names, ", ");
}

void add_refusals(const std::string& backend, const std::vector<ReportedNode>& refused,
                  std::vector<std::vector<std::string>>& facts) {
  std::map<std::string_view, std::vector<const ReportedNode*>> by_reason;
  for (const ReportedNode& node : refused) by_reason[node.reason].push_back(&node);
  std::multimap<size_t, std::string_view, std::greater<>> commonest_first;
  for (const auto& [reason, nodes] : by_reason) commonest_first.emplace(nodes.size(), reason);
  size_t listed = 0;
  size_t nodes_left = refused.size();
  for (const auto& [count, reason] : commonest_first) {
    if (listed++ == kMostListedReasons) {
      facts.push_back({"refused", fmt::format("{}, {}: other reasons, which `inspect --json` gives", backend,
                                              counted(nodes_left, "node"))});
      return;
    }
    nodes_left -= count;
    facts.push_back({"refused", fmt::format("{}, {}: {}", backend, counted(count, "node"),
                                            shortened(reason, kLongestPrintedReason))});
    facts.push_back({"", "  " + examples_text(by_reason[reason])});
  }
}

}  // namespace

BackendsSummary summarise_backends(const Program& program, std::optional<size_t> method) {
  BackendsSummary summary;
  const auto methods = items(metadata_of(program).methods());
  for (size_t i = 0; i < methods.size(); ++i) {
    if (method.value_or(i) != i) continue;
    count_work(*methods[i], summary.used);
    list_nodes(*methods[i], summary);
    summary.has_fallback = summary.has_fallback || methods[i]->fallback() != nullptr;
    if (methods[i]->precision() != nullptr) summary.precision = methods[i]->precision()->str();
  }
  share_out(summary.used);
  return summary;
}

std::vector<std::vector<std::string>> backend_facts(const BackendsSummary& summary) {
  std::vector<std::vector<std::string>> facts;
  for (const auto& [name, use] : summary.used) {
    facts.push_back(
        {"backend", fmt::format("{}: {} in {}, {:.0f}% of the FLOPs", name, counted(use.nodes, "node"),
                                counted(use.subgraphs, "subgraph"), 100 * use.flops_share)});
  }
  for (const auto& [name, refused] : summary.refused) {
    if (!summary.used.contains(name)) facts.push_back({"backend", name + ": nothing"});
  }
  if (summary.precision != BackendsSummary().precision) facts.push_back({"precision", summary.precision});
  if (summary.used.size() > summary.used.count("cpu")) {
    facts.push_back({"fallback", summary.has_fallback ? "the CPU runs it all if a backend cannot start"
                                                      : "none: it needs its backends; see --fallback"});
  }
  for (const auto& [name, refused] : summary.refused) add_refusals(name, refused, facts);
  return facts;
}

const char* backend_of_step(const Program& program, size_t method, size_t step) {
  const fb::Method& stored = *metadata_of(program).methods()->Get(static_cast<uint32_t>(method));
  const fb::Delegate* delegate = stored.steps()->Get(static_cast<uint32_t>(step))->kernel_as_Delegate();
  return delegate != nullptr ? stored.delegates()->Get(delegate->index())->backend()->c_str() : nullptr;
}

std::string fallback_warning(const char* reason) {
  return std::string("the CPU runs the program's fallback, since a backend cannot start: ") + reason;
}

}  // namespace ferrule::tools
