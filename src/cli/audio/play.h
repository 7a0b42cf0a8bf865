// `ferrule run --audio`: a sound file goes through a model, block by block.
#pragma once

#include "cli/request.h"

namespace ferrule::cli {

/// Throws if the flags do not go together.
bool wants_audio(const Request& request);

void play_audio(const Request& request, const Program& program, size_t method);

}  // namespace ferrule::cli
