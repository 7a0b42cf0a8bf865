#include "cli/delegates.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <iostream>

#include "tools/backend_report.h"

namespace ferrule::cli {

Delegates::Delegates(const Request& request, const Program& program, size_t method)
    : options_{.method = method,
               .threads = static_cast<size_t>(request.threads),
               .device = request.device,
               .remote = request.remote,
               .token = request.token,
               .timeout_ms =
                   static_cast<uint32_t>(std::min<double>(std::ceil(request.timeout * 1e3), INT32_MAX))} {
  const char* inherited = std::getenv("FERRULE_REMOTE");
  if (!options_.remote.empty() || (inherited != nullptr && *inherited != '\0')) return;
  const size_t depth = worker::remote_depth(program, method);
  if (depth == 0) return;
  options_.remote =
      worker_.emplace(worker::LocalWorker::Options{depth, options_.threads, options_.device}).address();
  std::cerr << "note: " << tools::kLocalWorkerNote << '\n';
}

void warn_of_fallback(const char* reason) {
  if (reason != nullptr) std::cerr << "warning: " << tools::fallback_warning(reason) << '\n';
}

}  // namespace ferrule::cli
