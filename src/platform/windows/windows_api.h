// The system's headers, and its errors as text.
#pragma once

#define WIN32_LEAN_AND_MEAN
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <windows.h>

#include "base/status.h"

namespace ferrule::platform {

/// Appends the system's words for `error`. Always false.
bool add_system_error(Status& status, DWORD error);

}  // namespace ferrule::platform
