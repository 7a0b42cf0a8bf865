#pragma once

#include <memory>

#include "compile/backend.h"

namespace ferrule::xnnpack {

std::shared_ptr<const CompileBackend> make_compiler();

}  // namespace ferrule::xnnpack
