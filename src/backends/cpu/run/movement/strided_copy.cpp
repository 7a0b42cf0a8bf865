#include "backends/cpu/run/movement/strided_copy.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "backends/cpu/run/movement/elements.h"

namespace ferrule::cpu {
namespace {

using Axis = CopyBlock::Axis;

/// Each row is one run of bytes.
template <class Copier>
void copy_runs(const CopyBlock& block, std::byte* to, const std::byte* from) {
  const Axis rows = block.rows;
  const auto bytes = static_cast<size_t>(block.columns.extent * block.columns.to_step);
  for (int64_t row = 0; row < rows.extent; ++row)
    Copier{}(to + row * rows.to_step, from + row * rows.from_step, bytes);
}

constexpr size_t kFillBytes = 16;

/// Each row is one element, repeated over at least kFillBytes.
template <size_t kSize>
void fill_runs(const CopyBlock& block, std::byte* to, const std::byte* from) {
  using Element = std::conditional_t<
      kSize == 1, uint8_t,
      std::conditional_t<kSize == 2, uint16_t, std::conditional_t<kSize == 4, uint32_t, uint64_t>>>;
  const Axis rows = block.rows;
  const size_t bytes = static_cast<size_t>(block.columns.extent) * kSize;
  for (int64_t row = 0; row < rows.extent; ++row) {
    std::byte* run = to + row * rows.to_step;
    Element value;
    std::memcpy(&value, from + row * rows.from_step, kSize);
    if (value == 0 && bytes >= kLongRunBytes) {
      std::memset(run, 0, bytes);
      continue;
    }
    Element pattern[kFillBytes / kSize];
    for (Element& element : pattern) element = value;
#pragma GCC unroll 4
    for (size_t at = 0; at < bytes - kFillBytes; at += kFillBytes) std::memcpy(run + at, pattern, kFillBytes);
    std::memcpy(run + bytes - kFillBytes, pattern, kFillBytes);
  }
}

template <size_t kSize, int64_t kColumns>
void copy_narrow_rows(const CopyBlock& block, std::byte* to, const std::byte* from) {
  const auto [rows, columns] = block;
  for (int64_t row = 0; row < rows.extent; ++row) {
#pragma GCC unroll 4
    for (int64_t column = 0; column < kColumns; ++column) {
      std::memcpy(to + row * rows.to_step + column * columns.to_step,
                  from + row * rows.from_step + column * columns.from_step, kSize);
    }
  }
}

template <size_t kSize>
void copy_elements(const CopyBlock& block, std::byte* to, const std::byte* from) {
  const auto [rows, columns] = block;
  // Where rows share cache lines, a band of columns keeps those lines in L1 from one row to the next.
  constexpr int64_t kBand = 128;
  const bool shares_lines = rows.extent > 1 && (std::abs(rows.from_step) < std::abs(columns.from_step) ||
                                                std::abs(rows.to_step) < std::abs(columns.to_step));
  const int64_t band = shares_lines ? kBand : columns.extent;
  for (int64_t first = 0; first < columns.extent; first += band) {
    const int64_t end = std::min(first + band, columns.extent);
    for (int64_t row = 0; row < rows.extent; ++row) {
      std::byte* to_row = to + row * rows.to_step;
      const std::byte* from_row = from + row * rows.from_step;
#pragma GCC unroll 2
      for (int64_t column = first; column < end; ++column)
        std::memcpy(to_row + column * columns.to_step, from_row + column * columns.from_step, kSize);
    }
  }
}

/// Removes a loop from the nest.
Axis take_loop(LoopNest<2>& nest, size_t position) {
  const auto loop = nest.loops[position];
  std::copy(nest.loops + position + 1, nest.loops + nest.rank--, nest.loops + position);
  return {loop.extent, loop.strides[0], loop.strides[1]};
}

/// The loop that best joins `columns` in a block: the one that reads the rest of the cache lines that they
/// touch, else the next in the order of `to`, unless that is so short that calls would dominate.
size_t choose_rows(const LoopNest<2>& nest, const Axis& columns, int64_t size) {
  constexpr int64_t kSmallBlock = 16;
  size_t best = nest.rank - 1;
  int64_t least_step = std::abs(columns.from_step);
  for (size_t i = 0; least_step > size && i < nest.rank; ++i) {
    const int64_t step = std::abs(nest.loops[i].strides[1]);
    if (step == 0 || step >= least_step) continue;
    best = i;
    least_step = step;
  }
  for (size_t i = nest.rank; i-- > 0 && nest.loops[best].extent * columns.extent < kSmallBlock;) {
    if (nest.loops[i].extent > nest.loops[best].extent) best = i;
  }
  return best;
}

/// May swap the block's axes.
CopyBlockFunction choose_function(CopyBlock& block, int64_t size, Isa isa) {
  const Axis columns = block.columns;
  if (columns.to_step == size) {
    const auto bytes = static_cast<size_t>(columns.extent * size);
    if (columns.from_step == size)
      return visit_run_copier(bytes, []<class Copier>(Copier) { return &copy_runs<Copier>; });
    if (columns.from_step == 0 && bytes >= kFillBytes)
      return visit_element_size(size, [](auto bytes_each) { return &fill_runs<bytes_each()>; });
    if (block.rows.from_step == size) {
      if (const CopyBlockFunction transposer = find_transposer(block, size, isa)) return transposer;
    }
  }
  if (size == 4 && columns.extent == 2) return copy_narrow_rows<4, 2>;
  if (size == 4 && columns.extent == 3) return copy_narrow_rows<4, 3>;
  if (size == 4 && columns.extent == 4) return copy_narrow_rows<4, 4>;
  if (columns.extent < 8 && block.rows.extent > columns.extent) std::swap(block.rows, block.columns);
  return visit_element_size(size, [](auto bytes_each) { return &copy_elements<bytes_each()>; });
}

/// The axis along which tasks share a block. Cutting rows leaves runs whole, so it is preferred.
Axis& axis_to_cut(CopyBlock& block) {
  const bool has_long_rows = block.columns.extent > std::max<int64_t>(block.rows.extent, 1 << 10);
  return has_long_rows ? block.columns : block.rows;
}

}  // namespace

void StridedCopy::assign(std::span<const int64_t> shape, const int64_t* to_strides,
                         const int64_t* from_strides, DType dtype, Isa isa, size_t threads) {
  const auto size = static_cast<int64_t>(size_of(dtype));
  const int64_t* const strides[] = {to_strides, from_strides};
  outer_.assign(shape, strides, true);
  const int64_t count = outer_.count();
  for (auto& loop : std::span(outer_.loops, outer_.rank)) {
    for (int64_t& stride : loop.strides) stride *= size;
  }
  block_.columns = take_loop(outer_, outer_.rank - 1);
  block_.rows =
      outer_.rank > 0 ? take_loop(outer_, choose_rows(outer_, block_.columns, size)) : Axis{1, 0, 0};
  if (outer_.rank == 0) outer_.loops[outer_.rank++] = {1, {}};
  copy_block_ = choose_function(block_, size, isa);

  const int64_t blocks = outer_.count();
  const int64_t grains = axis_to_cut(block_).extent / kCopyGrain;
  const int64_t cycles = std::abs(block_.columns.from_step) <= size ? count * size / 16 : count / 2;
  cuts_blocks_ = grains > blocks && blocks < 8 * static_cast<int64_t>(threads);
  tasks_ = task_count(threads, cuts_blocks_ ? grains : blocks, cycles);
  is_one_call_ = blocks == 1 && tasks_ == 1;
}

void StridedCopy::run_tasks(std::byte* to, const std::byte* from, ThreadPool* pool) const {
  const int64_t blocks = outer_.count();
  parallel_for(pool, tasks_, [&](int64_t task, size_t /*thread*/) {
    CopyBlock part = block_;
    int64_t begin = 0;
    int64_t end = blocks;
    std::byte* part_to = to;
    const std::byte* part_from = from;
    if (tasks_ > 1 && cuts_blocks_) {
      Axis& axis = axis_to_cut(part);
      const int64_t grains = axis.extent / kCopyGrain;
      const int64_t first = task_begin(task, tasks_, grains) * kCopyGrain;
      if (task + 1 < tasks_) axis.extent = task_begin(task + 1, tasks_, grains) * kCopyGrain;
      axis.extent -= first;
      part_to += first * axis.to_step;
      part_from += first * axis.from_step;
    } else if (tasks_ > 1) {
      begin = task_begin(task, tasks_, blocks);
      end = task_begin(task + 1, tasks_, blocks);
    }
    outer_.for_each(outer_.rank, begin, end,
                    [&](const int64_t* at) { copy_block_(part, part_to + at[0], part_from + at[1]); });
  });
}

}  // namespace ferrule::cpu
