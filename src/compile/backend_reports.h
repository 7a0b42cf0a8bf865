// What a program records, and what its author is told, of where its nodes went.
#pragma once

#include <vector>

#include "compile/backend.h"
#include "compile/writer.h"
#include "ferrule/compiler.hpp"

namespace ferrule {

/// A source node is listed once, however many operators of the IR it became.
void store_reports(const std::vector<BackendReport>& reports, fb::MethodT& method);

/// Warns of each backend that the options prefer, and that no method uses.
void warn_of_idle_backends(const CompileOptions& options, const Draft& draft);

}  // namespace ferrule
