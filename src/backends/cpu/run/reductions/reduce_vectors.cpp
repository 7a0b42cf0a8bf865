// Reduces float32 with vectors: along runs that are reduced, or across columns that are kept.
#include <algorithm>

#include "backends/cpu/run/reductions/reduce.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/run/reductions/reduce_vectors.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/run/reductions/combine-inl.h"
#include "backends/cpu/run/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {
namespace {

/// A lane takes at most this many elements before it is added to a double, so error does not grow with size.
constexpr int64_t kBlockDepth = 128;
constexpr int64_t kAccumulators = 4;
constexpr int64_t kTileWidth = kAccumulators * kLanes;

double factor_of(const ReducePlan& plan) {
  return plan.kind == ReduceKind::kMean ? 1 / static_cast<double>(plan.count) : 1;
}

template <ReduceKind kKind>
HWY_INLINE double fold_lanes(Vec lanes) {
  if constexpr (kKind == ReduceKind::kSum) {
    return hn::GetLane(hn::SumOfLanes(kFloats, lanes));
  } else {
    if (!hn::AllFalse(kFloats, hn::IsNaN(lanes))) return std::numeric_limits<double>::quiet_NaN();
    return hn::GetLane(kKind == ReduceKind::kMax ? hn::MaxOfLanes(kFloats, lanes)
                                                 : hn::MinOfLanes(kFloats, lanes));
  }
}

template <ReduceKind kKind>
HWY_INLINE double fold_block(const float* x, int64_t count) {
  const Vec identity = splat(identity_of<kKind, float>());
  Vec total = identity;
  int64_t i = 0;
  if (count >= kTileWidth) {
    Vec a = load(x);
    Vec b = load(x + kLanes);
    Vec c = load(x + 2 * kLanes);
    Vec d = load(x + 3 * kLanes);
    for (i = kTileWidth; i + kTileWidth <= count; i += kTileWidth) {
      a = combine_lanes<kKind>(a, load(x + i));
      b = combine_lanes<kKind>(b, load(x + i + kLanes));
      c = combine_lanes<kKind>(c, load(x + i + 2 * kLanes));
      d = combine_lanes<kKind>(d, load(x + i + 3 * kLanes));
    }
    total = combine_lanes<kKind>(combine_lanes<kKind>(a, b), combine_lanes<kKind>(c, d));
  }
  for (; i + kLanes <= count; i += kLanes) total = combine_lanes<kKind>(total, load(x + i));
  if (i < count) {
    const auto is_inside = hn::FirstN(kFloats, static_cast<size_t>(count - i));
    total = combine_lanes<kKind>(total, hn::IfThenElse(is_inside, load_first(x + i, count - i), identity));
  }
  return fold_lanes<kKind>(total);
}

template <ReduceKind kKind>
HWY_INLINE double fold_run(double total, const float* x, int64_t extent) {
  constexpr int64_t kBlock = kBlockDepth * kTileWidth;
  for (int64_t first = 0; first < extent; first += kBlock)
    total = combine<kKind>(total, fold_block<kKind>(x + first, std::min(kBlock, extent - first)));
  return total;
}

/// Makes outputs [begin, end).
template <ReduceKind kKind>
void reduce_runs(const ReducePlan& plan, const float* x, float* y, int64_t begin, int64_t end) {
  const size_t depth = plan.reduced.rank - 1;
  const int64_t runs = plan.reduced.count(depth);
  const int64_t extent = plan.reduced.inner().extent;
  const double factor = factor_of(plan);
  plan.kept.for_each(plan.kept.rank, begin, end, [&](const int64_t* at) {
    double total = identity_of<kKind, double>();
    if (runs == 1) {
      total = fold_run<kKind>(total, x + at[0], extent);
    } else {
      plan.reduced.for_each(depth, 0, runs, [&](const int64_t* run) {
        total = fold_run<kKind>(total, x + at[0] + run[0], extent);
      });
    }
    y[at[1]] = static_cast<float>(total * factor);
  });
}

/// Makes rows [begin, end) of the outputs, from runs too short to pay for folding a vector's lanes.
template <ReduceKind kKind>
void reduce_short_runs(const ReducePlan& plan, const float* x, float* y, int64_t begin, int64_t end) {
  const auto outputs = plan.kept.inner();
  const auto run = plan.reduced.inner();
  const auto factor = static_cast<float>(factor_of(plan));
  plan.kept.for_each(plan.kept.rank - 1, begin, end, [&](const int64_t* at) {
    for (int64_t i = 0; i < outputs.extent; ++i) {
      const float* first = x + at[0] + i * outputs.strides[0];
      float total = first[0];
      for (int64_t j = 1; j < run.extent; ++j) total = combine<kKind>(total, first[j * run.strides[0]]);
      y[at[1] + i * outputs.strides[1]] = total * factor;
    }
  });
}

/// Folds `rows` rows of `width` columns, at most kTileWidth, into the first `width` of `lanes`.
template <ReduceKind kKind>
HWY_INLINE void fold_rows(const float* x, int64_t stride, int64_t rows, int64_t width, float* lanes) {
  if (width < kLanes) {
    Vec total = load_first(x, width);
    for (int64_t row = 1; row < rows; ++row)
      total = combine_lanes<kKind>(total, load_first(x + row * stride, width));
    return store(total, lanes);
  }
  // The vectors of a narrow tile overlap.
  const int64_t last = width - kLanes;
  const int64_t second = std::min(kLanes, last);
  const int64_t third = std::min(2 * kLanes, last);
  Vec a = load(x);
  Vec b = load(x + second);
  Vec c = load(x + third);
  Vec d = load(x + last);
  for (int64_t row = 1; row < rows; ++row) {
    x += stride;
    a = combine_lanes<kKind>(a, load(x));
    b = combine_lanes<kKind>(b, load(x + second));
    c = combine_lanes<kKind>(c, load(x + third));
    d = combine_lanes<kKind>(d, load(x + last));
  }
  store(a, lanes);
  store(b, lanes + second);
  store(c, lanes + third);
  store(d, lanes + last);
}

/// Columns that are summed together, so that a block of rows is read from memory in long stretches.
constexpr int64_t kBandWidth = 256;

template <ReduceKind kKind>
void reduce_band(const ReducePlan& plan, const float* x, float* y, int64_t width) {
  const int64_t extent = plan.reduced.inner().extent;
  const int64_t stride = plan.reduced.inner().strides[0];
  const int64_t y_stride = plan.kept.inner().strides[1];
  const double factor = factor_of(plan);
  HWY_ALIGN float lanes[kBandWidth];
  const auto fold_tiles = [&](const float* block, int64_t rows) {
    for (int64_t left = 0; left < width; left += kTileWidth)
      fold_rows<kKind>(block + left, stride, rows, std::min(kTileWidth, width - left), lanes + left);
  };
  if (plan.count == extent && extent <= kBlockDepth && y_stride == 1) {
    fold_tiles(x, extent);
    const Vec factors = splat(static_cast<float>(factor));
    int64_t i = 0;
    for (; i + kLanes <= width; i += kLanes) store(hn::Mul(load(lanes + i), factors), y + i);
    for (; i < width; ++i) y[i] = lanes[i] * static_cast<float>(factor);
    return;
  }
  double totals[kBandWidth];
  std::fill_n(totals, width, identity_of<kKind, double>());
  const size_t depth = plan.reduced.rank - 1;
  plan.reduced.for_each(depth, 0, plan.reduced.count(depth), [&](const int64_t* run) {
    for (int64_t top = 0; top < extent; top += kBlockDepth) {
      fold_tiles(x + run[0] + top * stride, std::min(kBlockDepth, extent - top));
      for (int64_t i = 0; i < width; ++i) totals[i] = combine<kKind, double>(totals[i], lanes[i]);
    }
  });
  for (int64_t i = 0; i < width; ++i) y[i * y_stride] = static_cast<float>(totals[i] * factor);
}

int64_t tiles_in_row(const ReducePlan& plan) { return ceil_div(plan.kept.inner().extent, kTileWidth); }

/// Makes tiles [begin, end) of the outputs.
template <ReduceKind kKind>
void reduce_columns(const ReducePlan& plan, const float* x, float* y, int64_t begin, int64_t end) {
  const auto& columns = plan.kept.inner();
  const int64_t tiles = tiles_in_row(plan);
  int64_t row_start = begin / tiles * tiles;
  plan.kept.for_each(plan.kept.rank - 1, begin / tiles, ceil_div(end, tiles), [&](const int64_t* at) {
    const int64_t right = std::min((end - row_start) * kTileWidth, columns.extent);
    for (int64_t left = std::max<int64_t>(begin - row_start, 0) * kTileWidth; left < right;
         left += kBandWidth) {
      reduce_band<kKind>(plan, x + at[0] + left, y + at[1] + left * columns.strides[1],
                         std::min(kBandWidth, right - left));
    }
    row_start += tiles;
  });
}

template <auto kReducePieces>
bool execute(const void* prepared, const StepCall& call) {
  const auto& plan = *static_cast<const ReducePlan*>(prepared);
  parallel_for(call.pool, plan.tasks, [&](int64_t task, size_t /*thread*/) {
    kReducePieces(plan, call.operand<float>(0), call.operand<float>(1),
                  task_begin(task, plan.tasks, plan.pieces), task_begin(task + 1, plan.tasks, plan.pieces));
  });
  return true;
}

template <ReduceKind kKind>
Execute choose_direction(ReducePlan& plan) {
  const auto& run = plan.reduced.inner();
  if (plan.count == run.extent && run.extent <= 4 && plan.kept.inner().strides[0] != 1) {
    plan.pieces = plan.kept.count(plan.kept.rank - 1);
    return execute<reduce_short_runs<kKind>>;
  }
  if (run.strides[0] == 1 && run.extent >= 4) {
    plan.pieces = plan.kept.count();
    return execute<reduce_runs<kKind>>;
  }
  if (plan.kept.inner().strides[0] != 1) return nullptr;
  plan.pieces = plan.kept.count(plan.kept.rank - 1) * tiles_in_row(plan);
  return execute<reduce_columns<kKind>>;
}

Execute choose_loops(ReducePlan& plan) {
  // Lanes of a product could overflow and underflow apart, and meet as NaN.
  if (plan.kind == ReduceKind::kProd) return nullptr;
  if (plan.kind == ReduceKind::kMax) return choose_direction<ReduceKind::kMax>(plan);
  if (plan.kind == ReduceKind::kMin) return choose_direction<ReduceKind::kMin>(plan);
  return choose_direction<ReduceKind::kSum>(plan);
}

}  // namespace
}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu {

Execute plan_vector_reduce(ReducePlan& plan, const StepSetup& step) {
  const Execute execute = FERRULE_FOR_ISA(step.isa, choose_loops(plan));
  if (execute != nullptr)
    plan.tasks = task_count(step.threads, plan.pieces, step.inputs[0].count() / 6 + step.outputs[0].count());
  return execute;
}

}  // namespace ferrule::cpu
#endif
