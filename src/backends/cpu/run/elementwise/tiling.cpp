#include "backends/cpu/run/elementwise/tiling.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "base/limits.h"

namespace ferrule::cpu {
namespace {

constexpr int64_t kShortestRow = 8;
/// Blocks hold a multiple of this, which keeps each buffer of the workspace on whole vectors.
constexpr int64_t kGranule = 16;

/// Whether neighbours in memory are in different rows.
bool is_transposed(int64_t row_stride, int64_t column_stride) {
  return row_stride != 0 && std::abs(row_stride) < std::abs(column_stride);
}

}  // namespace

bool Tiling::accepts(const StepSetup& step) {
  if (step.inputs.empty() || step.inputs.size() > kMaxInputs || step.outputs.size() != 1) return false;
  const Operand& y = step.outputs[0];
  return size_of(y.dtype) != 0 && std::all_of(step.inputs.begin(), step.inputs.end(), [&](const Operand& x) {
           return size_of(x.dtype) != 0 && x.has_shape(y.extents());
         });
}

size_t Tiling::choose_row_loop() const {
  const size_t inner = nest_.rank - 1;
  const auto block_size = [&](size_t loop) { return nest_.loops[loop].extent * nest_.loops[inner].extent; };
  constexpr int64_t kSmallBlock = 128;
  // A transposed input is read in whole cache lines only if the block spans its own innermost axis.
  for (size_t view = 1; view <= inputs_; ++view) {
    if (std::abs(nest_.loops[inner].strides[view]) <= 1) continue;
    for (size_t loop = 0; loop < inner; ++loop) {
      if (nest_.loops[loop].strides[view] == 1 && block_size(loop) >= kSmallBlock) return loop;
    }
  }
  size_t best = inner - 1;
  for (size_t loop = best; loop-- > 0 && block_size(best) < kSmallBlock;) {
    if (block_size(loop) > block_size(best)) best = loop;
  }
  return best;
}

void Tiling::choose_axes(const StepSetup& step) {
  inputs_ = step.inputs.size();
  const auto operand = [&](size_t i) -> const Operand& {
    return i < inputs_ ? step.inputs[i] : step.outputs[0];
  };
  const int64_t* strides[kMaxOperands];
  for (size_t i = 0; i <= inputs_; ++i) strides[view_of(i)] = operand(i).strides;
  nest_.assign(step.outputs[0].extents(), {strides, inputs_ + 1}, true);
  if (nest_.rank == 1) {
    nest_.loops[1] = nest_.loops[0];
    nest_.loops[0] = {1, {}};
    nest_.rank = 2;
  }
  Nest::Loop* const row_loop = nest_.loops + nest_.rank - 2;
  Nest::Loop* const chosen = nest_.loops + choose_row_loop();
  std::rotate(chosen, chosen + 1, row_loop + 1);

  rows_ = row_loop->extent;
  columns_ = nest_.inner().extent;
  is_flat_ = rows_ > 1 && columns_ < kShortestRow;
  for (size_t i = 0; i <= inputs_; ++i) {
    const BlockStrides own{row_loop->strides[view_of(i)],
                           columns_ == 1 ? 1 : nest_.inner().strides[view_of(i)]};
    layouts_[i] = {own, 0, static_cast<uint8_t>(size_of(operand(i).dtype)),
                   own.column != 1 || (is_flat_ && own.row != columns_)};
  }
}

bool Tiling::is_constant_in_rows(size_t input) const {
  const BlockStrides& strides = layouts_[input].strides;
  return strides.column == 0 && (!is_flat_ || strides.row == 0);
}

void Tiling::choose_blocks(size_t threads, size_t temporaries, uint32_t unstaged, int64_t cycles) {
  size_t bytes_per_element = temporaries * sizeof(float);
  bool any_staged = false;
  bool any_transposed = false;
  for (size_t i = 0; i <= inputs_; ++i) {
    Layout& layout = layouts_[i];
    layout.is_staged = layout.is_staged && (unstaged >> i & 1U) == 0;
    if (!layout.is_staged) continue;
    bytes_per_element += layout.element_bytes;
    cycles += 16;
    any_staged = true;
    any_transposed = any_transposed || is_transposed(layout.strides.row, layout.strides.column);
  }
  const int64_t count = nest_.count();
  const int64_t total_cycles = count / 16 * cycles;
  tasks_ = task_count(threads, count, total_cycles);

  // Without a workspace, blocks serve only to share the work evenly.
  capacity_ = round_up(tasks_ > 1 ? ceil_div(count, tasks_ * 8) : count, kGranule);
  if (bytes_per_element != 0) {
    const auto fitting = static_cast<int64_t>(kWorkspaceBytes / bytes_per_element);
    capacity_ = std::min({capacity_, fitting / kGranule * kGranule, int64_t{1024}});
  }
  const int64_t fewest_rows = any_transposed ? std::min(rows_, kGranule) : 1;
  block_columns_ = std::min(columns_, std::max(capacity_ / fewest_rows / kGranule * kGranule, kGranule));
  block_rows_ = std::min(rows_, capacity_ / block_columns_);
  if (is_flat_ && block_rows_ < rows_ && block_rows_ > kGranule) block_rows_ -= block_rows_ % kGranule;

  size_t offset = temporary_offset(temporaries);
  for (size_t i = 0; i <= inputs_; ++i) {
    if (!layouts_[i].is_staged) continue;
    layouts_[i].workspace_offset = static_cast<uint16_t>(offset);
    offset += static_cast<size_t>(capacity_) * layouts_[i].element_bytes;
  }

  const auto step_by_blocks = [](Nest::Loop& loop, size_t counter, int64_t block) {
    loop.strides[counter] = 1;
    loop.extent = ceil_div(loop.extent, block);
    for (int64_t& stride : loop.strides) stride *= block;
  };
  step_by_blocks(nest_.loops[nest_.rank - 2], kRowView, block_rows_);
  step_by_blocks(nest_.loops[nest_.rank - 1], kColumnView, block_columns_);
  blocks_ = nest_.count();
  tasks_ = std::min(tasks_, blocks_);
  is_direct_ = blocks_ == 1 && !any_staged;
}

int64_t Tiling::row_stride(size_t operand) const {
  return layouts_[operand].is_staged ? block_columns_ : layouts_[operand].strides.row;
}

bool Tiling::run_blocks(const StepCall& call, Body body, const void* plan, int64_t begin, int64_t end) const {
  alignas(kAlignment) std::byte workspace[kWorkspaceBytes];
  // A broadcast input stays staged from one block to the next.
  struct Staged {
    const void* source;
    int64_t rows;
    int64_t columns;
  } staged[kMaxInputs];
  for (size_t i = 0; i < inputs_; ++i) staged[i].source = nullptr;

  bool ok = true;
  nest_.for_each(nest_.rank, begin, end, [&](const int64_t* offsets) {
    const int64_t rows = std::min(block_rows_, rows_ - offsets[kRowView]);
    const int64_t columns = std::min(block_columns_, columns_ - offsets[kColumnView]);
    const auto start = [&](size_t i) {
      return call.operand<std::byte>(i) + offsets[view_of(i)] * layouts_[i].element_bytes;
    };
    void* operands[kMaxOperands];
    for (size_t i = 0; i <= inputs_; ++i) {
      const Layout& layout = layouts_[i];
      operands[i] = layout.is_staged ? workspace + layout.workspace_offset : start(i);
      if (!layout.is_staged || i == inputs_) continue;
      if (staged[i].source == start(i) && staged[i].rows >= rows && staged[i].columns >= columns) continue;
      staged[i] = {start(i), rows, columns};
      copy_block(start(i), layout.strides, operands[i], {block_columns_, 1}, rows, columns,
                 layout.element_bytes);
    }
    ok = ok && body(plan, operands, workspace, is_flat_ ? 1 : rows, is_flat_ ? rows * columns : columns);
    if (const Layout& y = layouts_[inputs_]; ok && y.is_staged) {
      copy_block(operands[inputs_], {block_columns_, 1}, start(inputs_), y.strides, rows, columns,
                 y.element_bytes);
    }
  });
  return ok;
}

bool Tiling::run(const StepCall& call, Body body, const void* plan) const {
  if (tasks_ == 1) return run_blocks(call, body, plan, 0, blocks_);
  std::atomic<bool> ok{true};
  parallel_for(call.pool, tasks_, [&](int64_t task, size_t /*thread*/) {
    if (!run_blocks(call, body, plan, task_begin(task, tasks_, blocks_),
                    task_begin(task + 1, tasks_, blocks_)))
      ok.store(false, std::memory_order_relaxed);
  });
  return ok.load(std::memory_order_relaxed);
}

}  // namespace ferrule::cpu
