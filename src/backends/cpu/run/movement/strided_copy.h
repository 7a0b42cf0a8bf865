// A planned copy from one strided view to another, for every kernel that moves blocks of elements.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "backends/cpu/run/kernel.h"
#include "backends/cpu/run/loop_nest.h"

namespace ferrule::cpu {

/// The two innermost loops of a copy. Steps are in bytes.
struct CopyBlock {
  struct Axis {
    int64_t extent;
    int64_t to_step;
    int64_t from_step;
  };
  Axis rows;
  Axis columns;
};

using CopyBlockFunction = void (*)(const CopyBlock& block, std::byte* to, const std::byte* from);

/// For elements of 1 or 4 bytes that are adjacent along a row of `to` and down a column of `from`. Null if
/// vectors do not suit the block. The function also takes parts of the block, but only those cut from an axis
/// of extent 2 * kCopyGrain or more, and no shorter than kCopyGrain.
CopyBlockFunction find_transposer(const CopyBlock& block, int64_t size, Isa isa);
inline constexpr int64_t kCopyGrain = 16;

class StridedCopy {
 public:
  /// The shape must not be empty. Strides are in elements; null `from_strides` repeat one element.
  void assign(std::span<const int64_t> shape, const int64_t* to_strides, const int64_t* from_strides,
              DType dtype, Isa isa, size_t threads);

  void run(void* to, const void* from, ThreadPool* pool) const {
    if (is_one_call_)
      return copy_block_(block_, static_cast<std::byte*>(to), static_cast<const std::byte*>(from));
    run_tasks(static_cast<std::byte*>(to), static_cast<const std::byte*>(from), pool);
  }

 private:
  void run_tasks(std::byte* to, const std::byte* from, ThreadPool* pool) const;

  bool is_one_call_;
  CopyBlockFunction copy_block_;
  CopyBlock block_;
  int64_t tasks_;
  /// Whether each task takes a part of every block, and not some whole blocks.
  bool cuts_blocks_;
  /// Over the blocks of `to` and `from`, in bytes.
  LoopNest<2> outer_;
};

}  // namespace ferrule::cpu
