// Cuts an elementwise step into blocks of rows whose elements are consecutive. An operand that is not laid
// out so is staged: each of its blocks is copied to or from a workspace on the stack.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/run/elementwise/copy_block.h"
#include "backends/cpu/run/kernel.h"
#include "backends/cpu/run/loop_nest.h"

namespace ferrule::cpu {

/// Operands are numbered as in StepCall: the inputs, then the one output.
class Tiling {
 public:
  static constexpr size_t kMaxInputs = 8;
  static constexpr size_t kWorkspaceBytes = 12 * 1024;

  /// Computes one block, given where it starts in each operand. False on bad data.
  using Body = bool (*)(const void* plan, void* const* operands, std::byte* workspace, int64_t rows,
                        int64_t columns);

  /// Whether the step has 1 to kMaxInputs inputs and one output, all present and of one shape.
  static bool accepts(const StepSetup& step);

  /// The first half of planning: picks the two axes that blocks span.
  void choose_axes(const StepSetup& step);
  /// Whether an input is constant along each row. A body that copes with that need not have it staged.
  bool is_constant_in_rows(size_t input) const;

  /// The second half. The body gets `temporaries` buffers of a block of floats each. `unstaged` has a bit for
  /// each input that it takes as one element a row. `cycles` is the body's cost for 16 elements.
  void choose_blocks(size_t threads, size_t temporaries, uint32_t unstaged, int64_t cycles);

  /// From one row to the next, in elements, as the body sees them.
  int64_t row_stride(size_t operand) const;
  int64_t temporary_row_stride() const { return block_columns_; }
  size_t temporary_offset(size_t index) const {
    return index * static_cast<size_t>(capacity_) * sizeof(float);
  }

  /// Whether the step is one block with nothing staged, so that the body can be called without run().
  bool is_direct() const { return is_direct_; }
  int64_t direct_rows() const { return is_flat_ ? 1 : rows_; }
  int64_t direct_columns() const { return is_flat_ ? rows_ * columns_ : columns_; }

  bool run(const StepCall& call, Body body, const void* plan) const;

 private:
  static constexpr size_t kMaxOperands = kMaxInputs + 1;
  /// The nest's views are the output, the inputs, and last two that count the rows and columns before a
  /// block.
  static constexpr size_t kRowView = kMaxOperands;
  static constexpr size_t kColumnView = kMaxOperands + 1;
  using Nest = LoopNest<kMaxOperands + 2>;

  struct Layout {
    BlockStrides strides;
    uint16_t workspace_offset;
    uint8_t element_bytes;
    bool is_staged;
  };

  size_t view_of(size_t operand) const { return operand == inputs_ ? 0 : operand + 1; }
  size_t choose_row_loop() const;
  bool run_blocks(const StepCall& call, Body body, const void* plan, int64_t begin, int64_t end) const;

  bool is_direct_;
  /// Rows are too short for vectors, so the body sees each block as one row.
  bool is_flat_;
  size_t inputs_;
  int64_t rows_;
  int64_t columns_;
  int64_t block_rows_;
  int64_t block_columns_;
  int64_t capacity_;
  int64_t blocks_;
  int64_t tasks_;
  Layout layouts_[kMaxOperands];
  Nest nest_;
};

}  // namespace ferrule::cpu
