#include "cli/delegates.h"

#include <algorithm>
#include <cmath>
#include <iostream>

#include "tools/backend_report.h"

namespace ferrule::cli {

Delegates::Delegates(const Request& request, const Program& /*program*/, size_t method)
    : options_{.method = method,
               .threads = static_cast<size_t>(request.threads),
               .device = request.device,
               .remote = request.remote,
               .token = request.token,
               .timeout_ms =
                   static_cast<uint32_t>(std::min<double>(std::ceil(request.timeout * 1e3), INT32_MAX))} {}

void warn_of_fallback(const char* reason) {
  if (reason != nullptr) std::cerr << "warning: " << tools::fallback_warning(reason) << '\n';
}

}  // namespace ferrule::cli
