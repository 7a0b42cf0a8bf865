// Where a program's nodes run, and why not elsewhere.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ferrule/runtime.hpp"

namespace ferrule::tools {

struct BackendUse {
  int64_t subgraphs = 0;
  int64_t nodes = 0;
  double flops_share = 0;
};

/// A node of a source model.
struct ReportedNode {
  std::string method;
  std::string node;
  std::string op;
  /// Only for one that was refused.
  std::string reason;
};

/// Each map is by backend.
struct BackendsSummary {
  std::map<std::string, BackendUse> used;
  /// These two have every backend that was asked for. They are empty if only the CPU was.
  std::map<std::string, std::vector<ReportedNode>> taken, refused;
  std::string precision = "fp32";
  bool has_fallback = false;
};

/// Of one method, or of all.
BackendsSummary summarise_backends(const Program& program, std::optional<size_t> method = std::nullopt);

/// Rows of a heading and a fact. Refusals are grouped by reason, and only so many are shown.
std::vector<std::vector<std::string>> backend_facts(const BackendsSummary& summary);

/// The backend of a step that is a delegate's, which belongs to the program. Else null.
const char* backend_of_step(const Program& program, size_t method, size_t step);

inline constexpr const char* kLocalWorkerNote =
    "no address was given with --remote or FERRULE_REMOTE, so a local worker was started";

/// What to tell the user of an instance that runs its fallback.
std::string fallback_warning(const char* reason);

}  // namespace ferrule::tools
