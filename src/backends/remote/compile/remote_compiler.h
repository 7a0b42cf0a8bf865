#pragma once

#include <memory>

#include "backends/cpu/compile/precision.h"
#include "partition/placement.h"

namespace ferrule::remote {

/// Its blob is a whole program, which `inner` splits between the worker's backends.
std::shared_ptr<const CompileBackend> make_compiler(Placement inner, bool optimize, cpu::Precision precision);

}  // namespace ferrule::remote
