// Walks the rows of a float32 input and output of one shape, for kernels that work on each row alone.
#pragma once

#include <algorithm>
#include <cstdint>

#include "backends/cpu/run/kernel.h"
#include "backends/cpu/run/loop_nest.h"

namespace ferrule::cpu {

/// Evenly spaced rows.
struct Rows {
  const float* x;
  float* y;
  int64_t x_stride;
  int64_t y_stride;
  int64_t count;
  int64_t length;

  Rows part(int64_t first, int64_t most) const {
    return {x + first * x_stride,
            y + first * y_stride,
            x_stride,
            y_stride,
            std::min(most, count - first),
            length};
  }
};

class RowWalk {
 public:
  /// False unless the step's first input and its output are float32, of one shape, with unit last axes.
  bool assign(const StepSetup& step, int64_t cycles_for_16) {
    const Operand& x = step.inputs[0];
    const Operand& y = step.outputs[0];
    if (x.dtype != DType::kFloat32 || y.dtype != DType::kFloat32 || y.rank == 0 || !x.has_shape(y.extents()))
      return false;
    const size_t last = y.rank - 1;
    const int64_t* const strides[] = {y.strides, x.strides};
    nest_.assign(y.extents().first(last), strides, true);
    length_ = y.shape[last];
    count_ = nest_.count();
    tasks_ = task_count(step.threads, count_, count_ * ceil_div(length_, 16) * cycles_for_16);
    return x.is_unit(last) && y.is_unit(last);
  }

  int64_t length() const { return length_; }

  /// Calls `body(rows)` until every row has been given once.
  template <class Body>
  void run(const float* x, float* y, ThreadPool* pool, const Body& body) const {
    const auto& inner = nest_.inner();
    const Rows line{x, y, inner.strides[1], inner.strides[0], inner.extent, length_};
    if (tasks_ == 1 && nest_.rank == 1) return body(line);
    parallel_for(pool, tasks_, [&](int64_t task, size_t /*thread*/) {
      int64_t next = task_begin(task, tasks_, count_);
      const int64_t end = task_begin(task + 1, tasks_, count_);
      int64_t first = next % line.count;
      nest_.for_each(nest_.rank - 1, next / line.count, ceil_div(end, line.count),
                     [&](const int64_t* offsets) {
                       Rows rows = line.part(first, end - next);
                       rows.x += offsets[1];
                       rows.y += offsets[0];
                       body(rows);
                       next += rows.count;
                       first = 0;
                     });
    });
  }

 private:
  int64_t length_;
  int64_t count_;
  int64_t tasks_;
  LoopNest<2> nest_;
};

}  // namespace ferrule::cpu
