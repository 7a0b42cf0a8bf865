#include <algorithm>

#include "import/common/functions.h"
#include "import/onnx/ops/common.h"
#include "ir/ops/norms.h"
#include "ir/ops/reduce.h"

namespace ferrule::onnx {
namespace {

Value leaky_relu(Node& n) { return unary(n.input(0), UnaryKind::kLeakyRelu, n.real("alpha", 0.01F)); }
Value elu(Node& n) { return unary(n.input(0), UnaryKind::kElu, n.real("alpha", 1)); }
Value hard_swish(Node& n) { return unary(n.input(0), UnaryKind::kHardSwish, 1.0F / 6, 0.5F); }

Value hard_sigmoid(Node& n) {
  return unary(n.input(0), UnaryKind::kHardSigmoid, n.real("alpha", 0.2F), n.real("beta", 0.5F));
}

Value selu(Node& n) {
  return n.real("gamma", 1.05070102F) * unary(n.input(0), UnaryKind::kElu, n.real("alpha", 1.67326319F));
}

Value celu(Node& n) {
  const Value x = widened(n.input(0));
  const float alpha = n.real("alpha", 1);
  return cast(maximum(x, 0) + minimum(alpha * (exp(x / alpha) - 1), 0), n.input(0).dtype());
}

Value softsign(Node& n) {
  const Value x = n.input(0);
  return x / (1 + abs(x));
}

Value mish(Node& n) { return mish_of(n.input(0)); }

Value swish(Node& n) {
  const Value x = n.input(0);
  const float alpha = n.real("alpha", 1);
  return alpha == 1 ? unary(x, UnaryKind::kSilu) : x * unary(alpha * x, UnaryKind::kSigmoid);
}

Value gelu(Node& n) {
  return unary(n.input(0), n.choice<UnaryKind>("approximate",
                                               {{"none", UnaryKind::kGelu}, {"tanh", UnaryKind::kGeluTanh}}));
}

Value gated(Value gate, Value x) {
  require_rank(x, gate.rank(), "the second input");
  for (int axis = 0; axis < x.rank(); ++axis) {
    x.builder().require_equal(gate.extent(axis), x.extent(axis), "the inputs have the extents {} and {}");
  }
  return gate * x;
}

Value swiglu(Node& n) { return gated(swish(n), n.input(1)); }
Value geglu(Node& n) { return gated(gelu(n), n.input(1)); }

Value thresholded_relu(Node& n) {
  const Value x = n.input(0);
  return where(widened(x) > n.real("alpha", 1), x, 0);
}

Value shrink(Node& n) {
  const Value x = widened(n.input(0));
  const float bias = n.real("bias", 0);
  const float threshold = n.real("lambd", 0.5F);
  return cast(where(x < -threshold, x + bias, where(x > threshold, x - bias, 0)), n.input(0).dtype());
}

/// Absent if an integer has no such bound. A float's is by default its type's last finite value.
Value clip_bound(Node& n, size_t input, std::string_view name, double sign) {
  const DType dtype = n.input(0).dtype();
  if (n.opset() < 11 && n.has(name)) return n.builder().scalar(n.real(name), dtype);
  if (n.opset() >= 11 && !is_absent(n.optional_input(input))) return scalar_of(n.input(input), name);
  return is_float(dtype) ? n.builder().scalar(sign * largest_finite(dtype), dtype) : Value();
}

Value clip(Node& n) {
  Value x = n.input(0);
  const Value low = clip_bound(n, 1, "min", -1);
  const Value high = clip_bound(n, 2, "max", 1);
  if (x.dtype() == DType::kFloat32 || is_half(x.dtype())) {
    ir::require_same_dtype({x, low, high});
    const std::optional<double> alpha = uniform_value(low);
    const std::optional<double> beta = uniform_value(high);
    if (alpha && beta && *alpha <= *beta) {
      return unary(x, UnaryKind::kClamp, static_cast<float>(*alpha), static_cast<float>(*beta));
    }
  }
  if (low) x = maximum(x, low);
  return high ? minimum(x, high) : x;
}

/// Before opset 13, a row is all the axes from `axis` on.
Value along_rows(Node& n, Value (*function)(Value x, int axis)) {
  const Value x = n.input(0);
  const int axis = x.axis(n.integer("axis", n.opset() < 13 ? std::min(1, x.rank() - 1) : -1));
  if (n.opset() >= 13) return function(x, axis);
  const Value rows = reshape(x, join(extents(x, 0, axis), {product(extents(x, axis, x.rank()))}));
  return reshape(function(rows, axis), x.shape());
}

Value softmax_op(Node& n) {
  return along_rows(n, [](Value x, int axis) { return softmax(x, axis); });
}

Value log_softmax(Node& n) {
  return along_rows(n, [](Value x, int axis) { return softmax(x, axis, /*log=*/true); });
}

Value hardmax(Node& n) {
  return along_rows(n, [](Value x, int axis) {
    if (is_absent(x)) return x;
    const Value largest = arg_reduce(x, axis, /*smallest=*/false, /*last_of_ties=*/false);
    return cast(equals(positions(x.builder(), x.extent(axis), axis, x.rank()), largest), x.dtype());
  });
}

constexpr Operator kActivationsRows[] = {
    {"Celu", 12, celu},
    {"Clip", 6, clip},
    {"Elu", 6, elu},
    {"GeGLU", 29, geglu},
    {"Gelu", 20, gelu},
    {"HardSigmoid", 6, hard_sigmoid},
    {"HardSwish", 14, hard_swish},
    {"Hardmax", 1, hardmax},
    {"LeakyRelu", 6, leaky_relu},
    {"LogSoftmax", 1, log_softmax},
    {"Mish", 18, mish},
    {"PRelu", 7, binary_op<BinaryKind::kPRelu>},
    {"Relu", 6, unary_op<UnaryKind::kRelu>},
    {"Selu", 6, selu},
    {"Shrink", 9, shrink},
    {"Sigmoid", 6, unary_op<UnaryKind::kSigmoid>},
    {"Softmax", 1, softmax_op},
    {"Softplus", 1, unary_op<UnaryKind::kSoftplus>},
    {"Softsign", 1, softsign},
    {"SwiGLU", 28, swiglu},
    {"Swish", 24, swish},
    {"Tanh", 6, unary_op<UnaryKind::kTanh>},
    {"ThresholdedRelu", 10, thresholded_relu},
};

}  // namespace

extern constexpr Family kActivationsFamily{"Activations", kActivationsRows};

}  // namespace ferrule::onnx
