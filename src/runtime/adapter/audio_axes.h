// Where time and the channels lie in a port that carries audio.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/status.h"
#include "ferrule/runtime.h"

namespace ferrule {

/// -1 for a scalar.
int guess_time_axis(const ferrule_port& input);

/// Checks that a port can carry audio, and applies the option for its time axis. `axis` becomes -1 if
/// neither that nor the program names one.
[[nodiscard]] bool read_time_axis(const ferrule_port& port, int from_end, int& axis, Status& status);

/// Fills in the extents beside `time_axis` so that they hold `channels`, which 0 leaves to the port.
[[nodiscard]] bool spread_channels(const ferrule_port& input, int time_axis, size_t channels, int64_t* shape,
                                   Status& status);

/// The product of the extents beside `time_axis`.
int64_t channels_of(const int64_t* shape, size_t rank, int time_axis);

}  // namespace ferrule
