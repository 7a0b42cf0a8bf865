#include "import/aten/ops/operands.h"
#include "ir/ops/random.h"

namespace ferrule::aten {
namespace {

/// The parameters of the IR's functions are float32, so float64 takes a formula in their place.
bool is_double(Value x) { return x.dtype() == DType::kFloat64; }

Item relu(Call& c) { return unary(c.tensor("self"), UnaryKind::kRelu); }
Item relu6(Call& c) { return clamped(c.tensor("self"), Number::of_integer(0), Number::of_integer(6)); }
Item hardtanh(Call& c) { return clamped(c.tensor("self"), c.item("min_val"), c.item("max_val")); }

Value with_slope(Value x, double slope) {
  return is_double(x) ? binary(BinaryKind::kPRelu, x, slope)
                      : unary(x, UnaryKind::kLeakyRelu, static_cast<float>(slope));
}

Item leaky_relu(Call& c) { return with_slope(c.tensor("self"), c.real("negative_slope")); }

Item rrelu(Call& c) {
  const Value x = c.tensor("self");
  const double lower = c.real("lower");
  const double upper = c.real("upper");
  if (!c.flag("training")) return with_slope(x, (lower + upper) / 2);
  const Value draws = draw(c.builder(), x.shape(), /*normal=*/false, /*seed=*/0);
  return binary(BinaryKind::kPRelu, x, draws_between(draws, lower, upper, x.dtype()));
}

Item prelu(Call& c) {
  const Value x = c.tensor("self");
  const Value weight = c.tensor("weight");
  const Size count = product(weight.shape());
  const Value slopes = count == 1 || x.rank() < 2
                           ? scalar_of(weight, "the weight")
                           : with_trailing_axes(reshape(weight, {count}), x.rank() - 1);
  require_fits(slopes, x.shape(), "the weight");
  return binary(BinaryKind::kPRelu, x, slopes);
}

Item prelu_kernel(Call& c) { return binary(BinaryKind::kPRelu, c.tensor("self"), c.tensor("weight")); }

Value exponential_unit(Value x, double alpha, double input_scale) {
  if (input_scale == 1 && !is_double(x)) return unary(x, UnaryKind::kElu, static_cast<float>(alpha));
  return where(x < 0, alpha * exp_minus_one(x * input_scale), x);
}

Value elu(Call& c, Value x) {
  return exponential_unit(x, c.real("alpha"), c.real("input_scale")) * c.real("scale");
}

Value selu(Value x) { return exponential_unit(x, 1.6732632423543772, 1) * 1.0507009873554805; }

Value celu(Call& c, Value x) {
  const double alpha = c.real("alpha");
  if (alpha == 0) fail("alpha cannot be 0");
  return exponential_unit(x, alpha, 1 / alpha);
}

Item gelu(Call& c) {
  const std::string approximate = c.text("approximate");
  if (approximate != "none" && approximate != "tanh")
    fail("approximate must be \"none\" or \"tanh\", not {}", in_quotes(approximate));
  return unary(c.tensor("self"), approximate == "tanh" ? UnaryKind::kGeluTanh : UnaryKind::kGelu);
}

Item hardsigmoid(Call& c) {
  const Value x = c.tensor("self");
  return is_double(x) ? unary(x + 3, UnaryKind::kClamp, 0, 6) / 6
                      : unary(x, UnaryKind::kHardSigmoid, 1.0F / 6, 0.5F);
}

Item hardswish(Call& c) {
  const Value x = c.tensor("self");
  return is_double(x) ? x * hardsigmoid(c).to_value(c.builder())
                      : unary(x, UnaryKind::kHardSwish, 1.0F / 6, 0.5F);
}

Value softplus(Call& c, Value x) {
  // From here on, float32 cannot tell the curve from the line.
  constexpr double kStraight = 17;
  const double beta = c.real("beta");
  const double threshold = c.real("threshold");
  const Value curve = unary(x * beta, UnaryKind::kSoftplus) / beta;
  return threshold >= kStraight && !is_double(x) ? curve : where(x * beta > threshold, x, curve);
}

Value log_sigmoid(Value x) { return -unary(-x, UnaryKind::kSoftplus); }

Item log_sigmoid_forward(Call& c) {
  const Value x = c.tensor("self");
  return Values{log_sigmoid(x), exp(-abs(x))};
}

Item threshold(Call& c) {
  const Value x = c.tensor("self");
  const Value wide = cast(x, working_type(x.dtype()));
  return where(wide <= setting(c, "threshold", wide), setting(c, "value", x), x);
}

Item hardshrink(Call& c) {
  const Value x = c.tensor("self");
  return where(abs(x) <= setting(c, "lambd", x), 0, x);
}

Value softshrink(Call& c, Value x) {
  const double lambd = c.real("lambd");
  if (lambd < 0) fail("lambd cannot be negative, but is {}", lambd);
  return x - minimum(maximum(x, -lambd), lambd);
}

Item glu(Call& c) {
  const Value x = c.tensor("self");
  const int axis = x.axis(c.integer("dim"));
  const Size half = divide_evenly(c.builder(), x.extent(axis), 2, "an axis of size {} does not split in {}");
  return slice(x, axis, 0, half) * unary(slice(x, axis, half, half), UnaryKind::kSigmoid);
}

constexpr Row kRows[] = {
    {"aten::relu(Tensor self)", relu},
    {"aten::relu6(Tensor self)", relu6},
    {"aten::hardtanh(Tensor self, Scalar min_val=-1, Scalar max_val=1)", hardtanh},
    {"aten::leaky_relu(Tensor self, Scalar negative_slope=0.01)", leaky_relu},
    {"aten::rrelu(Tensor self, Scalar lower=0.125, Scalar upper=0.33333333333333331, bool training=False, "
     "Generator? generator=None)",
     rrelu},
    {"aten::prelu(Tensor self, Tensor weight)", prelu},
    {"aten::_prelu_kernel(Tensor self, Tensor weight)", prelu_kernel},
    {"aten::elu(Tensor self, Scalar alpha=1, Scalar scale=1, Scalar input_scale=1)", real_formula<elu>},
    {"aten::selu(Tensor self)", real_formula<selu>},
    {"aten::celu(Tensor self, Scalar alpha=1.)", real_formula<celu>},
    {"aten::gelu(Tensor self, *, str approximate=\"none\")", gelu},
    {"aten::sigmoid(Tensor self)", real_function<UnaryKind::kSigmoid>},
    {"aten::special_expit(Tensor self)", real_function<UnaryKind::kSigmoid>},
    {"aten::silu(Tensor self)", real_function<UnaryKind::kSilu>},
    {"aten::mish(Tensor self)", real_formula<mish_of>},
    {"aten::hardsigmoid(Tensor self)", hardsigmoid},
    {"aten::hardswish(Tensor self)", hardswish},
    {"aten::softplus(Tensor self, Scalar beta=1, Scalar threshold=20)", real_formula<softplus>},
    {"aten::log_sigmoid(Tensor self)", real_formula<log_sigmoid>},
    {"aten::log_sigmoid_forward(Tensor self)", log_sigmoid_forward},
    {"aten::threshold(Tensor self, Scalar threshold, Scalar value)", threshold},
    {"aten::hardshrink(Tensor self, Scalar lambd=0.5)", hardshrink},
    {"aten::softshrink(Tensor self, Scalar lambd=0.5)", real_formula<softshrink>},
    {"aten::glu(Tensor self, int dim=-1)", glu},
};

}  // namespace

extern constexpr Family kActivationFamily{"Activations", kRows};

}  // namespace ferrule::aten
