#pragma once

#include "cli/request.h"

namespace ferrule::cli {

/// Does what was asked, or throws.
void perform(const Request& request);

/// Serves until a signal ends it.
void worker_verb(const Request& request);

/// Replaces this process with Python, for `check` and `bench --against`. python/ferrule/_handover.py is the
/// other side.
[[noreturn]] void hand_over(const Request& request);

}  // namespace ferrule::cli
