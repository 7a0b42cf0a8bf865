// What a recurrent cell does with its gates' sums.
#pragma once

#include <cstdint>
#include <span>

#include "backends/cpu/run/elementwise/activation.h"
#include "backends/cpu/run/isa.h"
#include "base/kinds.h"

namespace ferrule::cpu {

/// One direction's attributes.
struct CellRules {
  struct Function {
    ActivationFunction apply;
    float alpha;
    float beta;
  };

  Function activations[3];
  /// Null if nothing is clipped.
  Function clip;
  bool linear_before_reset;
  bool couple_input_forget;
};

/// One time step of some sequences. Each array has a row for each, padded to `width`, a whole number of
/// vectors.
struct CellStep {
  /// The first gate's sums. A cell may overwrite them.
  float* sums;
  int64_t gate_stride;
  float* h;
  /// An LSTM's second state. A GRU keeps its candidate's recurrent part here: the product if that comes
  /// before the reset, else the reset state that goes into it.
  float* c;
  int64_t width;
  /// The rows times the width.
  int64_t size;
  /// Three padded rows, or null.
  const float* peepholes;
};

/// Consecutive steps of one sequence. The sums of `first` hold the input's part alone, with a row for each
/// step.
struct CellRun {
  CellStep first;
  int64_t units;
  const float* recurrence;
  const float* candidate_bias;
  /// Null if only the last state is wanted.
  float* y;
  int64_t y_stride;
};

struct CellFunctions {
  using Update = void (*)(const CellStep& step, const CellRules& rules);

  int64_t lanes;
  /// Only for a GRU that resets before its candidate's product.
  Update reset;
  Update update;
  /// Only for a small standard cell. The narrowest take their runs in turns, step by step, so that one
  /// computes while another waits for its last result.
  void (*run)(std::span<const CellRun> runs, int64_t steps);
};

/// A standard cell is an LSTM, or a GRU with linear_before_reset, that has the default activations and no
/// clip, peepholes or coupled gates.
CellFunctions find_cell_functions(CellKind cell, bool is_standard, bool linear_before_reset, int64_t units,
                                  Isa isa);

}  // namespace ferrule::cpu
