// `ferrule run --audio`: a sound file goes through a model, block by block.
#pragma once

#include "cli/request.h"

namespace ferrule::cli {

/// Throws if the flags do not go together.
bool wants_audio(const Request& request);

/// `options` are those that came with the program, and may name its sample rate.
void play_audio(const Request& request, const Program& program, const InstanceOptions& instance,
                const CompileOptions& options);

}  // namespace ferrule::cli
