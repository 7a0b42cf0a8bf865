#pragma once

#include "batching/single.h"

namespace ferrule::batching {

/// An input may have the mask's length by chance, as the queries of a cross-attention may. The zeros are then
/// not its padding. Throws if an output has the positions of an input that never line up with the mask's.
void require_one_sequence(const Single& single, size_t mask);

}  // namespace ferrule::batching
