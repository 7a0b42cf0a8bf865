#include "ir/ops/norms.h"

#include <limits>

#include "import/aten/operators.h"
#include "import/common/formulas.h"
#include "import/common/layers.h"

namespace ferrule::aten {
namespace {

/// In at least 32 bits.
Value float_input(Call& c, int least_rank) {
  const Value x = c.tensor("input");
  require_float(x);
  require_least_rank(x, least_rank, "input");
  return widened(x);
}

Value like_input(Call& c, Value y) { return cast(y, c.tensor("input").dtype()); }

/// Statistics have the parameters' type, which may be wider than the input's.
Value like_parameters(Call& c, Value statistic) {
  for (const std::string_view name : {"weight", "bias", "running_mean"}) {
    if (c.has(name)) return cast(statistic, c.tensor(name).dtype());
  }
  return like_input(c, statistic);
}

float epsilon_of(Call& c) { return static_cast<float>(c.real("eps")); }
Value inverse_deviation(Call& c, const Moments& found) { return 1 / sqrt(found.variance + c.real("eps")); }

/// An optional argument with an entry for each channel of `x`, shaped to broadcast against it.
Value per_channel(Call& c, std::string_view name, Value x) {
  if (!c.has(name)) return {};
  return with_trailing_axes(cast(require_shape(c.tensor(name), {x.extent(1)}, name), x.dtype()),
                            x.rank() - 1);
}

Value affine(Value y, Value weight, Value bias) {
  if (weight) y = y * weight;
  return bias ? y + bias : y;
}

Value affine_by_channel(Call& c, Value y) {
  return like_input(c, affine(y, per_channel(c, "weight", y), per_channel(c, "bias", y)));
}

/// One multiplication and one addition, which a convolution before them takes in.
Value standardized(Call& c, Value x, const Moments& used) {
  const Value factor = affine(inverse_deviation(c, used), per_channel(c, "weight", x), {});
  const Value bias = per_channel(c, "bias", x);
  return like_input(c, x * factor + (bias ? bias - used.mean * factor : -(used.mean * factor)));
}

Value by_running_statistics(Call& c, Value x) {
  if (!c.has("running_mean") || !c.has("running_var"))
    fail("outside training, it needs running_mean and running_var");
  c.ignore({"momentum"});
  return standardized(c, x, {per_channel(c, "running_mean", x), per_channel(c, "running_var", x)});
}

/// The next running mean and variance, where there are such. Each of `found` was taken over `count` elements.
Values next_statistics(Call& c, const Moments& found, const Size& count) {
  const double momentum = c.real("momentum");
  const auto blend = [&](std::string_view name, Value fresh) {
    if (!c.has(name)) return Value();
    const Value running = require_shape(c.tensor(name), {fresh.extent(1)}, name);
    fresh = reshape(reduce(ReduceKind::kMean, fresh, {0}), running.shape());
    return cast(cast(running, fresh.dtype()) * (1 - momentum) + fresh * momentum, running.dtype());
  };
  const Value n = size_scalar(c.builder(), count, found.variance.dtype());
  return {blend("running_mean", found.mean), blend("running_var", found.variance * (n / (n - 1)))};
}

void store_statistics(Call& c, const Values& next) {
  if (next[0]) c.write("running_mean", next[0]);
  if (next[1]) c.write("running_var", next[1]);
}

struct BatchNorm {
  BatchNorm(Call& c, bool is_training) {
    const Value x = float_input(c, 2);
    if (!is_training) {
      const Value nothing = like_parameters(c, full(c.builder(), {0}, 0, x.dtype()));
      results = {by_running_statistics(c, x), nothing, nothing};
      return;
    }
    Integers axes = axis_range(2, x.rank());
    axes.push_back(0);
    const Moments found = moments(x, axes);
    const Value scale = inverse_deviation(c, found);
    const auto saved = [&](Value statistic) { return like_parameters(c, reshape(statistic, {x.extent(1)})); };
    results = {affine_by_channel(c, (x - found.mean) * scale), saved(found.mean), saved(scale)};
    next = next_statistics(c, found, x.extent(0) * product(extents(x, 2, x.rank())));
  }

  /// The output, and in training the batch's mean and inverse deviation.
  Values results;
  /// In training, the running mean and variance.
  Values next = Values(2);
};

Values updating_batch_norm(Call& c, bool is_training) {
  c.ignore({"cudnn_enabled"});
  const BatchNorm norm(c, is_training);
  store_statistics(c, norm.next);
  return norm.results;
}

/// What cuDNN would keep for the backward pass.
Values with_reserve(Values results) {
  results.push_back(full(results[0].builder(), {0}, 0, DType::kUInt8));
  return results;
}

Item batch_norm(Call& c) { return updating_batch_norm(c, c.flag("training"))[0]; }
Item native_batch_norm(Call& c) { return updating_batch_norm(c, c.flag("training")); }
Item batch_norm_no_update(Call& c) { return with_reserve(updating_batch_norm(c, false)); }
Item batch_norm_with_update(Call& c) { return with_reserve(updating_batch_norm(c, true)); }

Item batch_norm_impl_index(Call& c) {
  const Values results = with_reserve(updating_batch_norm(c, c.flag("training")));
  Items items(results.begin(), results.end());
  items.emplace_back(Number::of_integer(0));
  return items;
}

/// The running statistics come after the other results.
Item functional_batch_norm(Call& c) {
  const bool always_trains = !c.has("training");
  const BatchNorm norm(c, always_trains || c.flag("training"));
  Values results = always_trains ? with_reserve(norm.results) : norm.results;
  results.push_back(norm.next[0] ? norm.next[0] : c.tensor("running_mean"));
  results.push_back(norm.next[1] ? norm.next[1] : c.tensor("running_var"));
  return results;
}

Item instance_norm(Call& c) {
  c.ignore({"cudnn_enabled"});
  const Value x = float_input(c, 3);
  if (!c.flag("use_input_stats")) return by_running_statistics(c, x);
  store_statistics(c,
                   next_statistics(c, moments(x, axis_range(2, x.rank())), product(extents(x, 2, x.rank()))));
  return affine_by_channel(c, normalize(x, 2, epsilon_of(c)));
}

/// The output, and each group's mean and inverse deviation.
Values normalize_groups(Call& c, int64_t groups) {
  // The input's shape holds the sizes.
  c.ignore({"N", "C", "HxW", "cudnn_enabled"});
  const Value x = float_input(c, 2);
  if (groups < 1) fail("there cannot be {} groups", groups);
  const Size channels = divide_evenly(c.builder(), x.extent(1), groups, "{} channels do not make {} groups");
  const Value rows = reshape(x, {x.extent(0), groups, channels * product(extents(x, 2, x.rank()))});
  const Moments found = moments(rows, {2});
  return {affine_by_channel(c, reshape(normalize(rows, 2, epsilon_of(c)), x.shape())),
          like_parameters(c, squeeze(found.mean, {2})),
          like_parameters(c, squeeze(inverse_deviation(c, found), {2}))};
}

Item group_norm(Call& c) { return normalize_groups(c, c.integer("num_groups"))[0]; }
Item native_group_norm(Call& c) { return normalize_groups(c, c.integer("group")); }

/// Those that normalized_shape names.
Integers normalized_axes(Call& c, Value x) {
  const Shape row = c.sizes("normalized_shape");
  if (row.empty() || row.size() > x.shape().size())
    fail("normalized_shape is {}, but the input's shape {}", ir::to_string(row), to_string(x.shape()));
  const int64_t first = x.rank() - std::ssize(row);
  require_shape(x, join(extents(x, 0, first), row), "input");
  return axis_range(first, x.rank());
}

Value normalize_rows(Call& c, Value x, float epsilon, bool rms) {
  const int64_t first = normalized_axes(c, x).front();
  const auto parameter = [&](std::string_view name) {
    return c.has(name) ? cast(require_shape(c.tensor(name), extents(x, first, x.rank()), name), x.dtype())
                       : Value();
  };
  return like_input(c, affine(normalize(x, first, epsilon, rms), parameter("weight"), parameter("bias")));
}

Item layer_norm(Call& c) {
  c.ignore({"cudnn_enable"});
  return normalize_rows(c, float_input(c, 1), epsilon_of(c), /*rms=*/false);
}

Item native_layer_norm(Call& c) {
  const Value x = float_input(c, 1);
  const Moments found = moments(x, normalized_axes(c, x));
  return Items{layer_norm(c), like_parameters(c, found.mean),
               like_parameters(c, inverse_deviation(c, found))};
}

float rms_epsilon(Call& c, Value x) {
  return static_cast<float>(c.real("eps", x.dtype() == DType::kFloat64
                                              ? std::numeric_limits<double>::epsilon()
                                              : std::numeric_limits<float>::epsilon()));
}

Item rms_norm(Call& c) {
  const Value x = float_input(c, 1);
  return normalize_rows(c, x, rms_epsilon(c, x), /*rms=*/true);
}

Item fused_rms_norm(Call& c) {
  const Value x = float_input(c, 1);
  return Items{rms_norm(c),
               1 / sqrt(reduce(ReduceKind::kMean, x * x, normalized_axes(c, x)) + rms_epsilon(c, x))};
}

/// v * g / |v| and the norm, which is over all axes but dim. A dim of -1 stands for none.
Values normalize_weight(Call& c) {
  require_float(c.tensor("v"));
  const Value v = widened(c.tensor("v"));
  Integers axes = axis_range(0, v.rank());
  if (c.integer("dim") != -1) std::erase(axes, v.axis(c.integer("dim")));
  const Value norm = sqrt(reduce(ReduceKind::kSum, v * v, axes));
  return {cast(v * (cast(c.tensor("g"), v.dtype()) / norm), c.tensor("v").dtype()), norm};
}

Item weight_norm(Call& c) { return normalize_weight(c)[0]; }
Item weight_norm_interface(Call& c) { return normalize_weight(c); }

constexpr Row kRows[] = {
    {"aten::batch_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? "
     "running_var, bool training, float momentum, float eps, bool cudnn_enabled)",
     batch_norm},
    {"aten::_batch_norm_impl_index(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? "
     "running_var, bool training, float momentum, float eps, bool cudnn_enabled)",
     batch_norm_impl_index},
    {"aten::_batch_norm_no_update(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? "
     "running_var, float momentum, float eps)",
     batch_norm_no_update},
    {"aten::_batch_norm_with_update(Tensor input, Tensor? weight, Tensor? bias, Tensor(a!) running_mean, "
     "Tensor(b!) running_var, float momentum, float eps)",
     batch_norm_with_update},
    {"aten::_batch_norm_with_update_functional(Tensor input, Tensor? weight, Tensor? bias, Tensor "
     "running_mean, Tensor running_var, float momentum, float eps)",
     functional_batch_norm},
    {"aten::_native_batch_norm_legit_functional(Tensor input, Tensor? weight, Tensor? bias, Tensor "
     "running_mean, Tensor running_var, bool training, float momentum, float eps)",
     functional_batch_norm},
    {"aten::native_batch_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? "
     "running_var, bool training, float momentum, float eps)",
     native_batch_norm},
    {"aten::_native_batch_norm_legit(Tensor input, Tensor? weight, Tensor? bias, Tensor(a!) running_mean, "
     "Tensor(b!) running_var, bool training, float momentum, float eps)",
     native_batch_norm},
    {"aten::_native_batch_norm_legit.no_stats(Tensor input, Tensor? weight, Tensor? bias, bool training, "
     "float momentum, float eps)",
     native_batch_norm},
    {"aten::_native_batch_norm_legit_no_training(Tensor input, Tensor? weight, Tensor? bias, Tensor "
     "running_mean, Tensor running_var, float momentum, float eps)",
     native_batch_norm},
    {"aten::group_norm(Tensor input, int num_groups, Tensor? weight=None, Tensor? bias=None, float "
     "eps=1.0000000000000001e-05, bool cudnn_enabled=True)",
     group_norm},
    {"aten::native_group_norm(Tensor input, Tensor? weight, Tensor? bias, SymInt N, SymInt C, SymInt HxW, "
     "int group, float eps)",
     native_group_norm},
    {"aten::instance_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? "
     "running_var, bool use_input_stats, float momentum, float eps, bool cudnn_enabled)",
     instance_norm},
    {"aten::layer_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, Tensor? bias=None, "
     "float eps=1.0000000000000001e-05, bool cudnn_enable=True)",
     layer_norm},
    {"aten::native_layer_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight, Tensor? bias, float "
     "eps)",
     native_layer_norm},
    {"aten::rms_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, float? eps=None)",
     rms_norm},
    {"aten::_fused_rms_norm(Tensor input, int[] normalized_shape, Tensor? weight, float? eps)",
     fused_rms_norm},
    {"aten::_weight_norm(Tensor v, Tensor g, int dim=0)", weight_norm},
    {"aten::_weight_norm_interface(Tensor v, Tensor g, int dim=0)", weight_norm_interface},
};

}  // namespace

extern constexpr Family kNormFamily{"Normalisation", kRows};

}  // namespace ferrule::aten
