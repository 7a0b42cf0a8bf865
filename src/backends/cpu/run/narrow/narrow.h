// What NarrowConv's prepare shares with the three ways of running it.
#pragma once

#include <algorithm>
#include <cstdint>

#include "backends/cpu/run/narrow/finish.h"
#include "backends/cpu/run/narrow/narrow_tiles.h"
#include "backends/cpu/run/narrow/patches.h"
#include "backends/cpu/run/products/conv_band.h"

namespace ferrule::cpu::narrow {

/// The operands that follow the epilogue's.
enum NarrowOperand : uint8_t {
  kBlockScales = kProductInputs,
  kBlockZeros,
  kTotals,
  kZeros,
  kOffsets,
  kScales,
  kInputScales,
  kInputZeros,
  kOutput
};

struct NarrowPlan {
  Patches patches;
  DType x_dtype;
  int64_t groups;
  int64_t group_outputs;
  /// A row is one position of y.
  int64_t rows;
  int64_t x_scale_stride;
  int64_t x_zero_stride;
  /// Without their addresses.
  Panels panels;
  Finish finish;
  Finisher finisher;
  const Conversions* conversions;

  int64_t tasks;
  int64_t thread_bytes;
  /// Tasks share out the columns, or else the rows.
  bool splits_columns;
  /// How many are made ready at once. For depthwise weights, rows of an image.
  int64_t block_rows;
  int64_t block_columns;

  StripMultiplier strips;
  const Multiplier* multiplier;
  ExpandPanels expand;
  BandedConv depthwise;
  FastDepthwise fast;

  /// For the first row and column of y.
  Finish bound_finish(const StepCall& call) const;
  Panels bound_panels(const StepCall& call, int64_t group) const;
  /// As x's own operands give it.
  RowScaling given_scaling(const StepCall& call, int64_t row) const;

  /// Shares the work out, given about how long it takes.
  void cut_into_tasks(size_t threads, int64_t cycles);

  /// Calls `body(scratch, group, rows, columns)` for each block of rows, of each group, of each task.
  template <class Body>
  void for_each_block(const StepCall& call, const Body& body) const {
    parallel_for(call.pool, tasks, [&](int64_t task, size_t thread) {
      const Range all = splits_columns ? Range{0, rows} : task_share(task, tasks, rows, kStripRows);
      const Range columns =
          splits_columns ? task_share(task, tasks, group_outputs, kColumnUnit) : Range{0, group_outputs};
      for (int64_t row = all.begin; row < all.end && !call.is_cancelled(); row += block_rows) {
        for (int64_t group = 0; group < groups; ++group) {
          body(call.scratch + static_cast<int64_t>(thread) * thread_bytes, group,
               Range{row, std::min(row + block_rows, all.end)}, columns);
        }
      }
    });
  }

  /// The widest tile of any instruction set.
  static constexpr int64_t kColumnUnit = 64;
};

/// Upper bounds on a step's extents.
struct Extents {
  int64_t rows;
  int64_t depth;
};

/// Each way fills in the rest of the plan, and states one thread's scratch.
Execute prepare_strips(const StepSetup& step, NarrowPlan& plan);
int64_t strips_scratch_bytes(const StepSetup& step, Extents extents);
Execute prepare_expanded(const StepSetup& step, NarrowPlan& plan);
int64_t expanded_scratch_bytes(const StepSetup& step, Extents extents);
Execute prepare_code_depthwise(const StepSetup& step, NarrowPlan& plan, Status& status);
int64_t code_depthwise_scratch_bytes(const StepSetup& step);

}  // namespace ferrule::cpu::narrow
