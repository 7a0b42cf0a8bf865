// A model of sequences, specialised to one of them. The proofs about lengths start from it.
#pragma once

#include <memory>
#include <optional>

#include "batching/port_axes.h"
#include "ir/builder.h"

namespace ferrule::batching {

struct Single {
  /// It has the model's inputs and outputs, and no regions.
  std::unique_ptr<ir::Graph> graph;
  /// A dimension, from 1 to the most that the model takes.
  ir::Size length;
};

/// `guess` has a length that varies, and a batch that varies or is 1. Input `full_mask` goes unused, and ones
/// take its place. Throws with the reason.
Single for_one_sequence(const ir::Graph& graph, const Guess& guess, std::optional<size_t> full_mask,
                        const ir::Evaluator& evaluator);

/// The one axis that has the sequence's length, if no other depends on that; else -1.
int token_axis(ir::Value x, const ir::Size& length);

}  // namespace ferrule::batching
