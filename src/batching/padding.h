#pragma once

#include "batching/single.h"

namespace ferrule::batching {

/// Shows that, under a mask of some ones and then zeros, the outputs at the ones' positions are those of the
/// sequence without the rest. Throws with the reason.
///
/// It takes three things for granted: that the values at padded positions are finite, that a score which is
/// lowered by 1000 or more gets no weight, and that every real position attends to some real position.
void prove_padding_ignored(const Single& single, size_t mask, const ir::Evaluator& evaluator);

}  // namespace ferrule::batching
