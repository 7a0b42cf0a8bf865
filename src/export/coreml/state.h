// Core ML's states are float16, of fixed shapes, and start as zeros.
#pragma once

#include "ir/graph.h"

namespace ferrule::coreml {

/// Replaces the graph's states with such ones:
///
/// - A float becomes three: an exponent and two parts of the fraction, which keep 22 bits over float32's
///   range. With `in_halves` it is simply rounded.
/// - An integer becomes three digits of 11 bits.
/// - If any starts as other than zeros, one more tells whether there has been a call.
void encode_states(ir::Graph& graph, bool in_halves);

}  // namespace ferrule::coreml
