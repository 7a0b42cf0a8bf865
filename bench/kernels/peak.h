#pragma once

#include <cstddef>
#include <span>

#include "backends/cpu/run/isa.h"

namespace ferrule::cpu::bench {

/// Runs a fraction of a millisecond of multiply-adds that touch no memory, and gives their FLOPs a second.
double measure_peak(Isa isa);

inline constexpr size_t kLeastFloatsRead = 256;

/// Reads `data`, at least kLeastFloatsRead of it, over and over for about as long. Gives the bytes a second.
double measure_bandwidth(Isa isa, std::span<const float> data);

}  // namespace ferrule::cpu::bench
