#include "ir/ops/norms.h"
#include "import/common/layers.h"
#include "import/onnx/element_types.h"
#include "import/onnx/ops/common.h"
#include "ir/ops/reduce.h"
#include "ir/ops/windows.h"

namespace ferrule::onnx {
namespace {

constexpr float kDefaultEpsilon = 1e-5F;

/// An input with one entry for each position of axis 1 of `x`, shaped to broadcast against it.
Value per_channel(Node& n, size_t input, Value x) {
  const Value entries = n.input(input);
  require_least_rank(entries, 1, "each parameter");
  n.builder().require_equal(entries.extent(0), x.rank() > 1 ? x.extent(1) : 1,
                            "a parameter has {} entries for {} channels");
  const Value aligned = with_trailing_axes(cast(entries, x.dtype()), x.rank() - 1);
  require_fits(aligned, x.rank() > 1 ? extents(x, 1, x.rank()) : x.shape(), "a parameter");
  return aligned;
}

Values batch_normalization(Node& n) {
  require_float(n.input(0));
  const Value x = widened(n.input(0));
  const float momentum = n.real("momentum", 0.9F);
  // The parameters' own shapes tell whether they are for each channel or for each element.
  n.ignore({"spatial"});
  Moments used = {per_channel(n, 3, x), per_channel(n, 4, x)};
  Values outputs(1);
  if (n.flag("training_mode")) {
    Integers axes = axis_range(2, x.rank());
    axes.push_back(0);
    used = moments(x, axes);
    for (const auto& [running, current] : {std::pair{n.input(3), used.mean}, {n.input(4), used.variance}}) {
      const Value blend =
          cast(running, x.dtype()) * momentum + reshape(current, running.shape()) * (1 - momentum);
      outputs.push_back(cast(blend, running.dtype()));
    }
  } else if (n.opset() < 14 && (n.wants(1) || n.wants(2) || n.wants(3) || n.wants(4))) {
    unsupported("the outputs for training are not supported before opset 14");
  }
  const Value factor = per_channel(n, 1, x) / sqrt(used.variance + n.real("epsilon", kDefaultEpsilon));
  outputs.front() = cast(x * factor + (per_channel(n, 2, x) - used.mean * factor), n.input(0).dtype());
  return outputs;
}

Value instance_normalization(Node& n) {
  const Value x = n.input(0);
  require_least_rank(x, 3, "the input");
  return normalize(x, 2, n.real("epsilon", kDefaultEpsilon)) * per_channel(n, 1, x) + per_channel(n, 2, x);
}

/// The type of a norm's statistics. They are never computed in less than float32.
DType stash_type(Node& n) { return to_dtype(n.integer("stash_type", static_cast<int64_t>(DType::kFloat32))); }

Value normalize_stashed(Node& n, Value x, int axis, bool rms = false) {
  const Value wide = stash_type(n) == DType::kFloat64 ? cast(x, DType::kFloat64) : x;
  return cast(normalize(wide, axis, n.real("epsilon", kDefaultEpsilon), rms), x.dtype());
}

Value group_normalization(Node& n) {
  const Value x = n.input(0);
  require_least_rank(x, 2, "the input");
  const int64_t groups = n.integer("num_groups");
  if (groups < 1) fail("there cannot be {} groups", groups);
  const Size channels = divide_evenly(n.builder(), x.extent(1), groups, "{} channels do not make {} groups");
  Value y = reshape(x, {x.extent(0), groups, channels * product(extents(x, 2, x.rank()))});
  y = normalize_stashed(n, y, 2);
  // The scale and the bias were at first for each group, and are now for each channel.
  if (n.opset() >= 21) y = reshape(y, x.shape());
  return reshape(y * per_channel(n, 1, y) + per_channel(n, 2, y), x.shape());
}

Values layer_normalization(Node& n) {
  const Value x = n.input(0);
  const int axis = x.axis(n.integer("axis", -1));
  require_fits(n.input(1), x.shape(), "the scale");
  Value y = normalize_stashed(n, x, axis) * n.input(1);
  if (const Value bias = n.optional_input(2)) {
    require_fits(bias, x.shape(), "the bias");
    y = y + bias;
  }
  if (!n.wants(1) && !n.wants(2)) return {y};
  const auto [mean, variance] = moments(widened(x), axis_range(axis, x.rank()));
  return {y, cast(mean, stash_type(n)),
          cast(1 / sqrt(variance + n.real("epsilon", kDefaultEpsilon)), stash_type(n))};
}

Value rms_normalization(Node& n) {
  const Value x = n.input(0);
  const Value scale = n.input(1);
  require_fits(scale, x.shape(), "the scale");
  return cast(normalize_stashed(n, x, x.axis(n.integer("axis", -1)), /*rms=*/true), scale.dtype()) * scale;
}

Value lp_normalization(Node& n) {
  const Value x = widened(n.input(0));
  const int64_t p = n.integer("p", 2);
  if (p != 1 && p != 2) fail("p is {}, but must be 1 or 2", p);
  const Value total = reduce(ReduceKind::kSum, p == 1 ? abs(x) : x * x, {n.integer("axis", -1)});
  const Value norm = p == 1 ? total : sqrt(total);
  return cast(where(equals(norm, 0), 0, x / norm), n.input(0).dtype());
}

Value mean_variance_normalization(Node& n) {
  const Value x = widened(n.input(0));
  const Integers axes = n.has("axes") ? n.integers("axes") : Integers{0, 2, 3};
  const auto [mean, variance] = moments(x, axes.empty() ? axis_range(0, x.rank()) : axes);
  return cast((x - mean) / (sqrt(variance) + n.real("epsilon", 1e-9F)), n.input(0).dtype());
}

Value lrn(Node& n) {
  const Value x = widened(n.input(0));
  require_least_rank(x, 2, "the input");
  const int64_t size = n.integer("size");
  if (size < 1) fail("the size is {}", size);
  ir::Pool across_channels;
  across_channels.kind = PoolKind::kAverageWithPad;
  across_channels.windows = {{size, 1, 1, (size - 1) / 2, size / 2}};
  // As [N, pixels, C], so that the window slides along the channels.
  const Value squares =
      move_axis(reshape(x * x, {x.extent(0), x.extent(1), product(extents(x, 2, x.rank()))}), 1, 2);
  const Value mean = reshape(move_axis(pool(squares, across_channels).front(), 2, 1), x.shape());
  const Value base = n.real("bias", 1) + n.real("alpha", 1e-4F) * mean;
  return cast(x / binary(BinaryKind::kPow, base, n.real("beta", 0.75F)), n.input(0).dtype());
}

constexpr Operator kNormsRows[] = {
    {"BatchNormalization", 7, batch_normalization},
    {"GroupNormalization", 18, group_normalization},
    {"InstanceNormalization", 6, instance_normalization},
    {"LRN", 1, lrn},
    {"LayerNormalization", 17, layer_normalization},
    {"LpNormalization", 1, lp_normalization},
    {"MeanVarianceNormalization", 9, mean_variance_normalization},
    {"RMSNormalization", 23, rms_normalization},
};

}  // namespace

extern constexpr Family kNormsFamily{"Normalisation", kNormsRows};

}  // namespace ferrule::onnx
