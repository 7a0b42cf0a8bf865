#pragma once

#include "backends/cpu/run/isa.h"

namespace ferrule::cpu::bench {

/// Runs a fraction of a millisecond of multiply-adds that touch no memory, and gives their FLOPs a second.
double measure_peak(Isa isa);

}  // namespace ferrule::cpu::bench
