#include "backends/cpu/run/kernel.h"

#include <algorithm>

#include "format/file.h"

namespace ferrule::cpu {
namespace {

bool has_operand_counts(const Kernel& kernel, const StepSetup& step) {
  const auto fits = [](int expected, size_t count) {
    return expected == kVaries || static_cast<size_t>(expected) == count;
  };
  return fits(kernel.input_count, step.inputs.size()) && fits(kernel.output_count, step.outputs.size());
}

}  // namespace

int64_t Operand::count() const {
  int64_t product = 1;
  for (const int64_t extent : extents()) product = saturating_mul(product, extent);
  return product;
}

bool Operand::is_dense() const {
  int64_t expected = 1;
  for (size_t axis = rank; axis-- > 0;) {
    if (shape[axis] > 1 && strides[axis] != expected) return count() == 0;
    expected = saturating_mul(expected, shape[axis]);
  }
  return true;
}

bool Operand::has_shape(std::span<const int64_t> extents) const {
  return present() && std::equal(extents.begin(), extents.end(), shape, shape + rank);
}

Execute prepare_step(const Kernel& kernel, const StepSetup& step, void* plan, Status& status) {
  if (!has_operand_counts(kernel, step)) return malformed(status, "wrong number of operands");
  const auto has_elements = [](const Operand& output) { return output.present() && output.count() > 0; };
  if (std::none_of(step.outputs.begin(), step.outputs.end(), has_elements)) {
    return [](const void* /*plan*/, const StepCall& /*call*/) { return true; };
  }
  return kernel.prepare(step, plan, status);
}

int64_t scratch_bytes(const Kernel& kernel, const StepSetup& step) {
  return kernel.scratch_bytes != nullptr && has_operand_counts(kernel, step) ? kernel.scratch_bytes(step) : 0;
}

Execute malformed(Status& status, const char* what) {
  damaged(status, what);
  return nullptr;
}

int64_t task_count(size_t threads, int64_t pieces, int64_t cycles) {
  // Handing work to another core, and moving its data between caches, costs a few microseconds.
  constexpr int64_t kCyclesPerTask = 15'000;
  // More tasks than threads let a fast thread take over from one that was held up.
  constexpr int64_t kTasksPerThread = 4;
  const auto workers = static_cast<int64_t>(threads);
  if (workers <= 1) return 1;
  const int64_t tasks = std::min({pieces, cycles / kCyclesPerTask, workers * kTasksPerThread});
  return tasks > workers ? tasks / workers * workers : std::max<int64_t>(tasks, 1);
}

}  // namespace ferrule::cpu
