#include "backends/cpu/run/panels.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/run/loop_nest.h"

namespace ferrule::cpu {
namespace {

Execute prepare(const StepSetup& step, void* plan, Status& status) {
  const Operand& x = step.inputs[0];
  if (x.dtype != DType::kFloat32 || x.rank < 3) return malformed(status, "PackPanels takes float32 matrices");
  int64_t rows = 1;
  for (size_t axis = 1; axis + 1 < x.rank; ++axis) rows = saturating_mul(rows, x.shape[axis]);
  if (!is_panels(step.outputs[0], x.shape[0], rows, x.shape[x.rank - 1]))
    return malformed(status, "wrong shape for panels");
  new (plan) Operand(x);
  return [](const void* matrices, const StepCall& call) {
    pack_panels(*static_cast<const Operand*>(matrices), call.data[0], call.operand<float>(1));
    return true;
  };
}

}  // namespace

void pack_panels(const Operand& matrices, const void* data, float* panels) {
  constexpr auto kBytes = static_cast<int64_t>(sizeof(float));
  const size_t last = matrices.rank - 1;
  const int64_t columns = matrices.shape[last];
  const int64_t step = matrices.strides[last];
  const int64_t* const row_strides[] = {matrices.strides + 1};
  LoopNest<1> rows;
  rows.assign(matrices.extents().subspan(1, last - 1), row_strides, false);

  for (int64_t group = 0; group < matrices.shape[0]; ++group) {
    for (int64_t first = 0; first < columns; first += kPanelWidth) {
      const int64_t width = std::min(kPanelWidth, columns - first);
      rows.for_each(rows.rank, 0, rows.count(), [&](const int64_t* row) {
        const auto* from = static_cast<const std::byte*>(data) +
                           (group * matrices.strides[0] + row[0] + first * step) * kBytes;
        for (int64_t i = 0; i < width; ++i) std::memcpy(panels + i, from + i * step * kBytes, sizeof(float));
        std::fill(panels + width, panels + kPanelWidth, 0.0F);
        panels += kPanelWidth;
      });
    }
  }
}

extern constexpr Kernel kPackPanelsKernel{sizeof(Operand), 1, 1, prepare, nullptr};

}  // namespace ferrule::cpu
