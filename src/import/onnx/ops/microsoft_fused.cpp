// The operators into which ONNX Runtime's optimiser fuses standard ones. They are taken apart again, and the
// passes fuse what the backend gains from.
#include <array>

#include "import/common/formulas.h"
#include "import/onnx/element_types.h"
#include "import/onnx/ops/common.h"
#include "ir/ops/matmul.h"
#include "ir/ops/norms.h"

namespace ferrule::onnx {
namespace {

constexpr float kFusedNormEpsilon = 1e-12F;

/// What a standard operator makes of the node's inputs and attributes.
Value as_standard(Node& n, std::string_view name) { return find_operator("", name)->build(n).front().tensor; }

/// Applies the operator that the attribute "activation" names. `parameter` gives each of its parameters.
Value fused_activation(Node& n, Value x, const std::function<float(size_t)>& parameter) {
  if (!n.has("activation")) return x;
  const std::string_view name = n.text("activation");
  if (name == "Relu") return unary(x, UnaryKind::kRelu);
  if (name == "Tanh") return unary(x, UnaryKind::kTanh);
  if (name == "Sigmoid") return unary(x, UnaryKind::kSigmoid);
  if (name == "Softplus") return unary(x, UnaryKind::kSoftplus);
  if (name == "Softsign") return x / (1 + abs(x));
  if (name == "HardSwish") return unary(x, UnaryKind::kHardSwish, 1.0F / 6, 0.5F);
  if (name == "LeakyRelu") return unary(x, UnaryKind::kLeakyRelu, parameter(0));
  if (name == "Elu") return unary(x, UnaryKind::kElu, parameter(0));
  if (name == "ThresholdedRelu") return where(x > parameter(0), x, 0);
  if (name == "Clip") return unary(x, UnaryKind::kClamp, parameter(0), parameter(1));
  if (name == "HardSigmoid") return unary(x, UnaryKind::kHardSigmoid, parameter(0), parameter(1));
  if (name == "Selu") return parameter(2) * unary(x, UnaryKind::kElu, parameter(0));
  if (name == "ScaledTanh") return parameter(0) * unary(x * parameter(1), UnaryKind::kTanh);
  if (name == "ParametricSoftplus") return parameter(0) * unary(x * parameter(1), UnaryKind::kSoftplus);
  unsupported("the activation {} is not supported", in_quotes(name));
}

Value fused_conv(Node& n) {
  Value y = as_standard(n, "Conv");
  if (const Value residual = n.optional_input(3)) y = y + require_shape(residual, y.shape(), "Z");
  const std::vector<double> parameters = n.reals("activation_params");
  return fused_activation(n, y, [&](size_t which) {
    if (which >= parameters.size()) fail("activation_params has too few entries for the activation");
    return static_cast<float>(parameters[which]);
  });
}

Value fused_gemm(Node& n) {
  constexpr std::array<std::string_view, 3> kNames{"activation_alpha", "activation_beta", "activation_gamma"};
  n.ignore({kNames[0], kNames[1], kNames[2]});
  return fused_activation(n, as_standard(n, "Gemm"), [&](size_t which) { return n.real(kNames.at(which)); });
}

Value fused_matmul(Node& n) {
  const auto operand = [&](size_t input, std::string_view rows_first, std::string_view transposed) {
    Value x = n.input(input);
    if (n.flag(rows_first)) {
      require_least_rank(x, 3, "an input whose batch axes follow its rows");
      x = move_axis(x, 0, -2);
    }
    return n.flag(transposed) && x.rank() > 1 ? move_axis(x, -1, -2) : x;
  };
  const Value a = operand(0, "transBatchA", "transA");
  const Value y = matmul(a, operand(1, "transBatchB", "transB"));
  require_float(y);
  const float alpha = n.real("alpha", 1);
  return alpha == 1 ? y : cast(widened(y) * alpha, y.dtype());
}

/// `x` plus an optional vector along its last axis.
Value plus_vector(Value x, Value bias) {
  return bias ? x + require_shape(bias, {x.extent(-1)}, "the bias") : x;
}

Value bias_gelu(Node& n) { return unary(plus_vector(n.input(0), n.input(1)), UnaryKind::kGelu); }
Value fast_gelu(Node& n) { return unary(plus_vector(n.input(0), n.optional_input(1)), UnaryKind::kGeluTanh); }

Value quick_gelu(Node& n) {
  const Value x = widened(n.input(0));
  require_float(n.input(0));
  const float alpha = n.real("alpha", 1.702F);
  const Value y = alpha == 1 ? unary(x, UnaryKind::kSilu) : x * unary(x * alpha, UnaryKind::kSigmoid);
  return cast(y, n.input(0).dtype());
}

Value bias_split_gelu(Node& n) {
  const Value x = plus_vector(n.input(0), n.input(1));
  const Size half = divide_evenly(n.builder(), x.extent(-1), 2, "{} features do not make {} equal parts");
  return slice(x, -1, 0, half) * unary(slice(x, -1, half, half), UnaryKind::kGelu);
}

Value normalize_features(Node& n, Value x, Value scale, Value bias, bool rms = false) {
  const Value y = normalize(x, -1, n.real("epsilon", kFusedNormEpsilon), rms);
  return plus_vector(y * require_shape(scale, {x.extent(-1)}, "the scale"), bias);
}

Values skip_normalization(Node& n, Value beta, Value bias, bool rms) {
  require_fits(n.input(1), n.input(0).shape(), "the skip");
  // The bias comes first, to join the product that made the input.
  const Value sum = plus_vector(n.input(0), bias) + n.input(1);
  if (n.wants(1) || n.wants(2)) unsupported("the outputs mean and inv_std_var are not supported");
  return {normalize_features(n, sum, n.input(2), beta, rms), {}, {}, sum};
}

Values skip_layer_normalization(Node& n) {
  return skip_normalization(n, n.optional_input(3), n.optional_input(4), /*rms=*/false);
}

Values skip_simplified_layer_normalization(Node& n) {
  return skip_normalization(n, {}, n.optional_input(3), /*rms=*/true);
}

Values simplified_layer_normalization(Node& n) {
  const Value y = as_standard(n, "RMSNormalization");
  if (!n.wants(1)) return {y};
  const Value x = widened(n.input(0));
  const Value power = reduce(ReduceKind::kMean, x * x, axis_range(x.axis(n.integer("axis", -1)), x.rank()));
  return {y, cast(1 / sqrt(power + n.real("epsilon", 1e-5F)), to_dtype(n.integer("stash_type", 1)))};
}

Values embed_layer_normalization(Node& n) {
  const Value words = n.input(0);
  require_rank(words, 2, "input_ids");
  const auto look_up = [&](Value table, Value ids, std::string_view what) {
    require_rank(table, 2, "an embedding");
    require_fits(ids, words.shape(), what);
    n.builder().require_equal(table.extent(1), n.input(2).extent(-1), "the embeddings have sizes {} and {}");
    return gather(table, checked_indices(ids, table.extent(0), what), 0);
  };
  const Value places = n.optional_input(8);
  Value sum = look_up(n.input(2), words, "a word's id");
  sum = sum + look_up(n.input(3), places ? places : iota(n.builder(), words.extent(1)), "a position");
  if (n.optional_input(1) || n.optional_input(4))
    sum = sum + look_up(n.input(4), n.input(1), "a segment's id");

  n.ignore({"mask_index_type"});
  Value lengths = full(n.builder(), {words.extent(0)}, 0, DType::kInt32);
  if (const Value mask = n.optional_input(7)) {
    const Value is_word = equals(require_shape(mask, words.shape(), "the mask"), 1);
    lengths = reduce(ReduceKind::kSum, cast(is_word, DType::kInt32), {1}, false);
  }
  return {normalize_features(n, sum, n.input(5), n.input(6)), lengths, sum};
}

constexpr Operator kMicrosoftFusedRows[] = {
    {"BiasGelu", 1, bias_gelu},
    {"BiasSplitGelu", 1, bias_split_gelu},
    {"EmbedLayerNormalization", 1, embed_layer_normalization},
    {"FastGelu", 1, fast_gelu},
    {"FusedConv", 1, fused_conv},
    {"FusedGemm", 1, fused_gemm},
    {"FusedMatMul", 1, fused_matmul},
    {"Gelu", 1, unary_op<UnaryKind::kGelu>},
    {"QuickGelu", 1, quick_gelu},
    {"SkipLayerNormalization", 1, skip_layer_normalization},
    {"SkipSimplifiedLayerNormalization", 1, skip_simplified_layer_normalization},
};

constexpr Operator kUnofficialRows[] = {
    {"SimplifiedLayerNormalization", 1, simplified_layer_normalization},
};

}  // namespace

extern constexpr Family kMicrosoftFusedFamily{"ONNX Runtime's fusions", kMicrosoftFusedRows, "com.microsoft"};
extern constexpr Family kUnofficialFamily{"ONNX Runtime's additions to the default domain", kUnofficialRows};

}  // namespace ferrule::onnx
