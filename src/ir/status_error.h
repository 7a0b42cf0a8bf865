// For code that throws and calls the runtime's core, which cannot.
#pragma once

#include <string>

#include "base/status.h"
#include "ferrule/error.hpp"

namespace ferrule {

inline Error to_error(const Status& status) { return Error(std::string(status.message()), status.code()); }

}  // namespace ferrule
