#include "import/common/layers.h"

#include "ir/ops/reduce.h"

namespace ferrule::importing {

Value outputs_first(Value weights, int64_t groups) {
  const Size inputs =
      divide_evenly(weights.builder(), weights.extent(0), groups, "{} channels do not make {} groups");
  const Shape kernel = extents(weights, 2, weights.rank());
  const Value grouped = reshape(weights, join({groups, inputs, weights.extent(1)}, kernel));
  return reshape(move_axis(grouped, 2, 1), join({groups * weights.extent(1), inputs}, kernel));
}

Value window_sums(Value x, ir::Pool attributes) {
  const Shape shape = pool(x, attributes).front().shape();
  double taps = 1;
  for (size_t i = 0; i < attributes.windows.size(); ++i) {
    ir::Window& window = attributes.windows[i];
    const Size reach = (shape[2 + i] - 1) * window.stride + window.span() - window.pad_before;
    if (attributes.round_up) window.pad_after = max(reach - x.shape()[2 + i], 0);
    taps *= static_cast<double>(window.size);
  }
  attributes.round_up = false;
  return assume_shape(pool(x, attributes).front(), shape) * taps;
}

Moments moments(Value x, const Integers& axes) {
  const Value mean = reduce(ReduceKind::kMean, x, axes);
  return {mean, reduce(ReduceKind::kMean, (x - mean) * (x - mean), axes)};
}

}  // namespace ferrule::importing
