// Guesses, from their shapes and names, where a method's inputs have their rows and their lengths.
#pragma once

#include <optional>
#include <vector>

#include "ir/substitution.h"

namespace ferrule::batching {

struct PortAxes {
  int batch = -1;
  int length = -1;
};

struct Guess {
  /// A constant, or a dimension that is at least 1.
  ir::Size batch;
  /// Likewise, for a model of sequences.
  std::optional<ir::Size> length;
  /// Gives the inputs' own dimensions on those axes as those two.
  ir::Substitution unify;
  std::vector<PortAxes> inputs;
};

/// The likeliest first. There is none if no input has an axis.
std::vector<Guess> guess_axes(const ir::Graph& graph, std::optional<size_t> mask);

/// For each output: whether its axis 1 is the inputs' length.
std::vector<bool> find_sequence_outputs(const ir::Graph& graph, Guess& guess);

}  // namespace ferrule::batching
