#include <algorithm>
#include <bit>
#include <cmath>
#include <new>

#include "backends/cpu/run/kernel.h"
#include "backends/cpu/run/loop_nest.h"
#include "backends/cpu/run/signal/fft.h"

namespace ferrule::cpu {
namespace {

/// Where the parts of a row's elements are. The inverse is the forward transform with the parts swapped.
struct Parts {
  int64_t stride;
  int64_t re;
  int64_t im;
};

struct Plan {
  int64_t length;
  Parts x;
  Parts y;
  int64_t tasks;
  LoopNest<2> rows;
};

/// What stands in a bin that cancels exactly: a rounding error of the row's. ONNX Runtime leaves one there,
/// unless the length is a power of two, and exported vocoders rely on it, since they take a phase as
/// atan(im / re).
double residue(const Complex* row, int64_t length) {
  if (std::has_single_bit(static_cast<uint64_t>(length))) return 0;
  double largest = 0;
  for (int64_t i = 0; i < length; ++i)
    largest = std::max({largest, std::abs(row[i].re), std::abs(row[i].im)});
  return largest * 0x1p-52;
}

template <class T>
bool execute(const void* prepared, const StepCall& call) {
  const Plan& plan = *static_cast<const Plan*>(prepared);
  auto* tables = reinterpret_cast<Complex*>(call.scratch);
  Complex* all_work = tables + Fft::table_count(plan.length);
  const Fft fft(plan.length, tables, all_work);
  const int64_t rows = plan.rows.count();
  parallel_for(call.pool, plan.tasks, [&](int64_t task, size_t /*thread*/) {
    Complex* work = all_work + task * Fft::work_count(plan.length);
    const int64_t end = task_begin(task + 1, plan.tasks, rows);
    plan.rows.for_each(plan.rows.rank, task_begin(task, plan.tasks, rows), end, [&](const int64_t* at) {
      const T* x = call.operand<const T>(0) + at[0];
      T* y = call.operand<T>(1) + at[1];
      for (int64_t i = 0; i < plan.length; ++i)
        work[i] = {x[i * plan.x.stride + plan.x.re], x[i * plan.x.stride + plan.x.im]};
      const double cancelled = residue(work, plan.length);
      const Complex* spectrum = fft.transform(work);
      for (int64_t i = 0; i < plan.length; ++i) {
        const bool is_zero = spectrum[i].re == 0 && spectrum[i].im == 0;
        y[i * plan.y.stride + plan.y.re] = static_cast<T>(is_zero ? cancelled : spectrum[i].re);
        y[i * plan.y.stride + plan.y.im] = static_cast<T>(spectrum[i].im);
      }
    });
  });
  return true;
}

/// Each task has scratch of its own.
int64_t most_tasks(const StepSetup& step) {
  const Operand& x = step.inputs[0];
  int64_t rows = 1;
  for (const int64_t extent : x.extents().first(x.rank - 2)) rows = saturating_mul(rows, extent);
  return std::min(rows, static_cast<int64_t>(step.threads));
}

Execute prepare(const StepSetup& step, void* memory, Status& status) {
  const Operand& x = step.inputs[0];
  const Operand& y = step.outputs[0];
  if ((x.dtype != DType::kFloat32 && x.dtype != DType::kFloat64) || y.dtype != x.dtype)
    return malformed(status, "Fourier takes and gives float32 or float64");
  if (x.rank < 2 || x.shape[x.rank - 1] != 2 || !y.has_shape(x.extents()))
    return malformed(status, "Fourier takes rows of complex numbers, and gives their like");
  const size_t axis = x.rank - 2;
  const auto parts = [&](const Operand& operand) {
    const int64_t second = operand.strides[axis + 1];
    return step.as<fb::Fourier>().inverse() ? Parts{operand.strides[axis], second, 0}
                                            : Parts{operand.strides[axis], 0, second};
  };
  Plan& plan = *new (memory) Plan{x.shape[axis], parts(x), parts(y),
                                  task_count(step.threads, most_tasks(step), 15 * x.count())};
  const int64_t* const strides[] = {x.strides, y.strides};
  plan.rows.assign(x.extents().first(axis), strides, true);
  return x.dtype == DType::kFloat32 ? execute<float> : execute<double>;
}

int64_t scratch(const StepSetup& step) {
  const Operand& x = step.inputs[0];
  if (x.rank < 2) return 0;
  const int64_t length = x.shape[x.rank - 2];
  const int64_t work = saturating_mul(most_tasks(step), Fft::work_count(length));
  return saturating_mul(saturating_add(Fft::table_count(length), work), sizeof(Complex));
}

}  // namespace

extern constexpr Kernel kFourierKernel{sizeof(Plan), 1, 1, prepare, scratch};

}  // namespace ferrule::cpu
