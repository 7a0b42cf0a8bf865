#pragma once

#include <memory>

#include "compile/backend.h"
#include "ferrule/compiler.hpp"

namespace ferrule::vulkan {

/// backends/vulkan/steps.h describes its blob.
std::shared_ptr<const CompileBackend> make_compiler(const CompileOptions& options);

}  // namespace ferrule::vulkan
