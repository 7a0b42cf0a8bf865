#include "tools/runner_kinds.h"

#include <algorithm>
#include <cctype>

#include "tools/wording.h"

namespace ferrule::tools {
namespace {

template <class Kind>
std::unique_ptr<Runner> new_runner(const Program& program, const RunnerOptions& options) {
  return std::make_unique<Kind>(program, options);
}

struct RunnerRow {
  RunnerKind kind;
  const char* name;
  const char* class_name;
  std::unique_ptr<Runner> (*make)(const Program&, const RunnerOptions&);
};

constexpr RunnerRow kRunnerRows[] = {
    {RunnerKind::kLight, "light", "LightRunner", new_runner<LightRunner>},
    {RunnerKind::kModel, "model", "ModelRunner", new_runner<ModelRunner>},
    {RunnerKind::kHostConcat, "host-concat", "HostConcatRunner", new_runner<HostConcatRunner>},
    {RunnerKind::kFusion, "fusion", "FusionRunner", new_runner<FusionRunner>},
    {RunnerKind::kPack, "pack", "PackRunner", new_runner<PackRunner>}};

constexpr std::pair<const char*, uint64_t RunnerStats::*> kRunnerCounts[] = {
    {"succeeded", &RunnerStats::succeeded},
    {"failed", &RunnerStats::failed},
    {"rejected", &RunnerStats::rejected},
    {"batches", &RunnerStats::batches},
    {"packed_batches", &RunnerStats::packed_batches},
    {"rows", &RunnerStats::rows},
    {"row_capacity", &RunnerStats::row_capacity},
    {"tokens", &RunnerStats::tokens},
    {"padding_tokens", &RunnerStats::padding_tokens},
    {"queued", &RunnerStats::queued}};

const RunnerRow& runner_row(RunnerKind kind) {
  return *std::ranges::find(kRunnerRows, kind, &RunnerRow::kind);
}

}  // namespace

std::optional<RunnerKind> find_runner_kind(std::string_view name) {
  std::string capitalised(name);
  if (!name.empty()) capitalised[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(name[0])));
  for (const RunnerRow& row : kRunnerRows) {
    if (name == row.name || capitalised == row.class_name) return row.kind;
  }
  return std::nullopt;
}

RunnerKind runner_kind(std::string_view name) {
  if (const std::optional<RunnerKind> kind = find_runner_kind(name)) return *kind;
  std::vector<std::string> names;
  for (const RunnerRow& row : kRunnerRows) names.emplace_back(row.name);
  throw Error("there is no runner " + in_quotes(name) + "; there are: " + joined(names, ", "));
}

const char* runner_name(RunnerKind kind) { return runner_row(kind).name; }

const char* runner_class(RunnerKind kind) { return runner_row(kind).class_name; }

RunnerKind suited_runner(const Program& program, size_t method) {
  const ferrule_batching batching = program.batching(method);
  return batching.why_not_packed == nullptr || batching.mask >= 0 ? RunnerKind::kPack : RunnerKind::kModel;
}

std::unique_ptr<Runner> make_runner(RunnerKind kind, const Program& program, const RunnerOptions& options) {
  return runner_row(kind).make(program, options);
}

RunnerStats counts_since(const RunnerStats& earlier, RunnerStats later) {
  for (const auto& [name, count] : kRunnerCounts) {
    if (count != &RunnerStats::queued) later.*count -= earlier.*count;
  }
  return later;
}

std::vector<std::pair<const char*, uint64_t>> named_counts(const RunnerStats& stats) {
  std::vector<std::pair<const char*, uint64_t>> counts;
  for (const auto& [name, count] : kRunnerCounts) counts.emplace_back(name, stats.*count);
  return counts;
}

}  // namespace ferrule::tools
