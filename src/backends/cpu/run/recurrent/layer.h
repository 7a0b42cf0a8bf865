// The plan of a recurrent layer. Its sequences are run in groups, each through all its steps in one
// direction.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/run/elementwise/activation.h"
#include "backends/cpu/run/elementwise/arithmetic.h"
#include "backends/cpu/run/kernel.h"
#include "backends/cpu/run/recurrent/cell.h"
#include "backends/cpu/run/recurrent/gate_product.h"
#include "base/kinds.h"

namespace ferrule::cpu {

struct RecurrentLayer {
  /// The step's operands, in order.
  enum Slot : size_t { kX, kWeights, kRecurrence, kBias, kLengths, kH, kC, kPeepholes, kY, kLastH, kLastC };

  /// The most sequences in a group, and the most rows, over several steps, of one product with the input.
  static constexpr int64_t kBlockRows = 48;
  /// Scratch rows that hold a direction's biases, and its peepholes.
  static constexpr int64_t kBiasRows = 4;
  static constexpr int64_t kPeepholeRows = 3;

  struct Strides {
    int64_t time;
    int64_t direction;
    int64_t sequence;
  };

  CellFunctions functions;
  ChunkFunction multiply_chunk;
  ActivationFunction copy;
  ArithmeticFunction add;

  Direction direction;
  /// A GRU whose candidate keeps its recurrent part, with that part's bias, apart from the input's.
  bool splits_candidate;
  int64_t gates;
  int64_t steps;
  int64_t batch;
  int64_t inputs;
  int64_t units;
  /// The units, padded to whole vectors.
  int64_t width;
  int64_t vectors;

  int64_t group_size;
  int64_t groups_per_direction;
  int64_t block_steps;
  int64_t tasks;
  int64_t task_scratch_bytes;
  /// The threads that share each product. Above 1 only if there is one task.
  size_t product_threads;

  Strides x, y, h, c, last_h, last_c;
  int64_t lengths_stride;
  CellRules rules[2];

  int64_t directions() const { return direction == Direction::kBoth ? 2 : 1; }
};

/// Runs sequences from `first`, a group of them, whose lengths have been checked.
void run_sequences(const RecurrentLayer& layer, const StepCall& call, int64_t direction, int64_t first,
                   float* scratch);

/// Runs a batch of one in both directions at once, for a layer that has `functions.run`.
void run_both_ways(const RecurrentLayer& layer, const StepCall& call, float* forward_scratch,
                   float* reverse_scratch);

}  // namespace ferrule::cpu
