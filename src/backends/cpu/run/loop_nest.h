// Walks several strided views of one shape together.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <utility>

#include "base/dtype.h"

namespace ferrule::cpu {

/// Nested loops, outermost first, over up to kViews views. There is always at least one.
template <size_t kViews>
struct LoopNest {
  struct Loop {
    int64_t extent;
    int64_t strides[kViews];
  };

  size_t rank;
  Loop loops[kMaxRank];

  /// Drops axes of extent 1 and joins neighbours that every view steps through evenly. With `reorder`, the
  /// loops are first sorted to follow the memory order of view 0. Views past those given, and null ones,
  /// stand still.
  void assign(std::span<const int64_t> shape, std::span<const int64_t* const> strides, bool reorder) {
    const auto magnitude = [](const Loop& loop) { return std::abs(loop.strides[0]); };
    size_t kept = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) continue;
      loops[kept] = {shape[axis], {}};
      for (size_t v = 0; v < strides.size(); ++v)
        loops[kept].strides[v] = strides[v] != nullptr ? strides[v][axis] : 0;
      for (size_t at = kept++; reorder && at > 0 && magnitude(loops[at - 1]) < magnitude(loops[at]); --at) {
        std::swap(loops[at - 1], loops[at]);
      }
    }
    if (kept == 0) loops[0] = {1, {}};
    rank = 1;
    for (size_t i = 1; i < kept; ++i) {
      Loop next = loops[i];
      bool joins = true;
      for (size_t v = 0; v < kViews; ++v)
        joins = joins && loops[rank - 1].strides[v] == next.strides[v] * next.extent;
      if (joins) next.extent *= loops[--rank].extent;
      loops[rank++] = next;
    }
  }

  const Loop& inner() const { return loops[rank - 1]; }

  /// The iterations of the outermost `depth` loops.
  int64_t count(size_t depth) const {
    int64_t product = 1;
    for (size_t i = 0; i < depth; ++i) product *= loops[i].extent;
    return product;
  }
  int64_t count() const { return count(rank); }

  /// Calls `body(offsets)`, with an element offset for each view, for iterations [begin, end) of the
  /// outermost `depth` loops. A depth of rank - 1 leaves the inner loop to the body.
  template <class Body>
  [[gnu::always_inline]] void for_each(size_t depth, int64_t begin, int64_t end, Body&& body) const {
    if (begin >= end) return;
    int64_t index[kMaxRank];
    int64_t offsets[kViews] = {};
    int64_t rest = begin;
    for (size_t i = depth; i-- > 0;) {
      index[i] = 0;
      if (rest == 0) continue;
      index[i] = rest % loops[i].extent;
      rest /= loops[i].extent;
      for (size_t v = 0; v < kViews; ++v) offsets[v] += index[i] * loops[i].strides[v];
    }
    for (int64_t iteration = begin;;) {
      body(static_cast<const int64_t*>(offsets));
      if (++iteration == end) return;
      size_t i = depth - 1;
      for (; ++index[i] == loops[i].extent; --i) {
        index[i] = 0;
        for (size_t v = 0; v < kViews; ++v) offsets[v] -= (loops[i].extent - 1) * loops[i].strides[v];
      }
      for (size_t v = 0; v < kViews; ++v) offsets[v] += loops[i].strides[v];
    }
  }
};

}  // namespace ferrule::cpu
