#include "compile/backend_reports.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "ir/error.h"

namespace ferrule {
namespace {

std::unique_ptr<fb::BackendReportT> stored_report(const BackendReport& report) {
  auto stored = std::make_unique<fb::BackendReportT>();
  stored->name = report.name;
  stored->subgraphs = report.subgraphs;
  stored->nodes = report.nodes;
  stored->flops = report.flops;
  std::set<std::tuple<std::string_view, std::string_view, std::string_view>> listed;
  for (const ir::Origin& origin : report.taken) {
    if (!listed.emplace(origin.name, origin.op, "").second) continue;
    fb::SourceNodeT& entry = *stored->taken.emplace_back(std::make_unique<fb::SourceNodeT>());
    entry.node = origin.name;
    entry.op = origin.op;
  }
  for (const BackendReport::Refusal& refusal : report.refusals) {
    if (!listed.emplace(refusal.origin.name, refusal.origin.op, refusal.reason).second) continue;
    fb::RefusalT& entry = *stored->refusals.emplace_back(std::make_unique<fb::RefusalT>());
    entry.node = refusal.origin.name;
    entry.op = refusal.origin.op;
    entry.reason = refusal.reason;
  }
  return stored;
}

}  // namespace

void store_reports(const std::vector<BackendReport>& reports, fb::MethodT& method) {
  for (const BackendReport& report : reports) method.backends.push_back(stored_report(report));
}

void warn_of_idle_backends(const CompileOptions& options, const Draft& draft) {
  if (!options.on_warning) return;
  for (const std::string& name : options.backends) {
    if (name == "cpu" || name.ends_with(":cpu")) continue;
    bool is_used = false;
    std::map<std::string, size_t> reasons;
    for (const auto& method : draft.methods) {
      for (const auto& report : method->backends) {
        is_used = is_used || (report->name == name && report->subgraphs > 0);
        if (report->name != name && !name.starts_with(report->name + ':')) continue;
        for (const auto& refusal : report->refusals) ++reasons[refusal->reason];
      }
    }
    if (is_used) continue;
    const auto commonest =
        std::ranges::max_element(reasons, {}, [](const auto& entry) { return entry.second; });
    options.on_warning(fmt::format(
        "the backend {} took nothing: {}", in_quotes(name),
        reasons.empty() ? "no node was left for it"
                        : "its commonest reason to refuse a node is that " + printable(commonest->first)));
  }
}

}  // namespace ferrule
