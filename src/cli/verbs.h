#pragma once

#include "cli/request.h"

namespace ferrule::cli {

/// Does what was asked, or throws.
void perform(const Request& request);

/// These serve until a signal ends them.
void worker_verb(const Request& request);
void serve_verb(const Request& request);

/// Loads or compiles the first file.
Program open_program(const Request& request);
/// The one that `--method` names.
std::optional<size_t> chosen_method(const Request& request, const Program& program);

/// Replaces this process with Python, for `check` and `bench --against`. python/ferrule/_handover.py is the
/// other side.
[[noreturn]] void hand_over(const Request& request, bool must_export = false);

}  // namespace ferrule::cli
