#include "import/aten/operators.h"
#include "import/aten/ops/windows.h"
#include "import/common/formulas.h"
#include "import/common/layers.h"
#include "ir/ops/reduce.h"

namespace ferrule::aten {
namespace {

Integers kernel_sizes(Value weight) {
  require_least_rank(weight, 3, "weight");
  const Shape stored = extents(weight, 2, weight.rank());
  if (std::optional<Integers> sizes = constant_extents(stored)) return std::move(*sizes);
  unsupported("the kernel's size must be known when compiling, but is {}: fix it with --shape",
              to_string(stored));
}

ir::Conv read_conv(Call& c, bool transposed) {
  const Integers sizes = kernel_sizes(c.tensor("weight"));
  ir::Conv attributes;
  attributes.transposed = transposed;
  attributes.groups = window_list(c, "groups", 1, 1).front();
  attributes.windows = read_windows(c, sizes, window_list(c, "stride", sizes.size(), 1));
  const Integers extra = window_list(c, "output_padding", sizes.size(), 0);
  for (size_t i = 0; transposed && i < extra.size(); ++i)
    attributes.windows[i].pad_after = attributes.windows[i].pad_after - extra[i];
  return attributes;
}

/// With the weights as torch lays them out.
Value convolve(Value x, Value weight, Value bias, const ir::Conv& attributes) {
  return conv(x, attributes.transposed ? outputs_first(weight, attributes.groups) : weight, bias, attributes);
}

Value convolve_input(Call& c, bool transposed) {
  const Value input = c.tensor("input");
  const ir::Conv attributes = read_conv(c, transposed);
  const Value x = with_batch(input, attributes.windows.size());
  return batched_like(convolve(x, c.tensor("weight"), c.optional_tensor("bias"), attributes), input);
}

template <int kAxes, bool kTransposed = false>
Item conv_nd(Call& c) {
  require_rank(c.tensor("weight"), kAxes + 2, "weight");
  return convolve_input(c, kTransposed);
}

Item convolution(Call& c) {
  c.ignore({"benchmark", "deterministic", "cudnn_enabled", "allow_tf32"});
  return convolve_input(c, c.flag("transposed"));
}

/// The input is [time, batch, channels], and the weights [taps, inputs, outputs].
Item conv_tbc(Call& c) {
  const Value weight = transpose(c.tensor("weight"), {2, 1, 0});
  const int64_t margin = window_list(c, "pad", 1, 0).front();
  ir::Conv attributes;
  attributes.windows = {{kernel_sizes(weight).front(), 1, 1, margin, margin}};
  return transpose(conv(transpose(c.tensor("self"), {1, 2, 0}), weight, c.tensor("bias"), attributes),
                   {2, 0, 1});
}

/// `y` with no more than `like` has along each spatial axis.
Value cropped_to(Value y, Value like) {
  for (int axis = 2; axis < y.rank(); ++axis) y = slice(y, axis, 0, like.extent(axis));
  return y;
}

/// A convolution in the other direction.
Value input_gradient(Value gradient, Value x, Value weight, ir::Conv attributes) {
  attributes.transposed = !attributes.transposed;
  for (size_t i = 0; i < attributes.windows.size(); ++i) {
    ir::Window& window = attributes.windows[i];
    const Size reach = (gradient.shape()[2 + i] - 1) * window.stride + window.span() - window.pad_before;
    window.pad_after = attributes.transposed ? reach - x.shape()[2 + i] : window.pad_before;
  }
  return cropped_to(convolve(gradient, weight, {}, attributes), x);
}

/// `outputs`, which has a position for each window over `inputs`, slides over it. The batch is summed.
Value weight_gradient(Value inputs, Value outputs, Value weight, ir::Conv attributes) {
  const Integers sizes = kernel_sizes(outputs);
  attributes.transposed = false;
  for (size_t i = 0; i < sizes.size(); ++i) {
    ir::Window& window = attributes.windows[i];
    window = {sizes[i], window.dilation, window.stride, window.pad_before, window.pad_before};
  }
  const Size& batch = inputs.extent(0);
  const Shape spatial = extents(inputs, 2, inputs.rank());
  const Value grouped = reshape(inputs, join({batch, attributes.groups, weight.extent(1)}, spatial));
  const Value across = reshape(move_axis(move_axis(grouped, 0, 2), 1, 0),
                               join({weight.extent(1), attributes.groups * batch}, spatial));
  return cropped_to(move_axis(conv(across, move_axis(outputs, 0, 1), {}, attributes), 0, 1), weight);
}

Item convolution_backward(Call& c) {
  c.ignore({"bias_sizes"});
  const Value x = c.tensor("input");
  const Value weight = c.tensor("weight");
  const ir::Conv attributes = read_conv(c, c.flag("transposed"));
  const Value gradient =
      require_shape(c.tensor("grad_output"), convolve(x, weight, {}, attributes).shape(), "grad_output");
  const Integers wanted = c.integers("output_mask", 3);
  Values results(3);
  if (wanted[0] != 0) results[0] = input_gradient(gradient, x, weight, attributes);
  if (wanted[1] != 0) {
    results[1] = attributes.transposed ? weight_gradient(gradient, x, weight, attributes)
                                       : weight_gradient(x, gradient, weight, attributes);
  }
  if (wanted[2] != 0)
    results[2] =
        reduce(ReduceKind::kSum, move_axis(gradient, 1, 0), axis_range(1, x.rank()), /*keep_axes=*/false);
  return results;
}

constexpr Row kRows[] = {
    {"aten::convolution(Tensor input, Tensor weight, Tensor? bias, SymInt[] stride, SymInt[] padding, "
     "SymInt[] dilation, bool transposed, SymInt[] output_padding, SymInt groups)",
     convolution},
    {"aten::_convolution(Tensor input, Tensor weight, Tensor? bias, SymInt[] stride, SymInt[] padding, "
     "SymInt[] dilation, bool transposed, SymInt[] output_padding, SymInt groups, bool benchmark, bool "
     "deterministic, bool cudnn_enabled, bool allow_tf32)",
     convolution},
    {"aten::_convolution.deprecated(Tensor input, Tensor weight, Tensor? bias, SymInt[] stride, SymInt[] "
     "padding, SymInt[] dilation, bool transposed, int[] output_padding, SymInt groups, bool benchmark, bool "
     "deterministic, bool cudnn_enabled)",
     convolution},
    {"aten::_convolution_mode(Tensor input, Tensor weight, Tensor? bias, SymInt[] stride, str padding, "
     "SymInt[] dilation, SymInt groups)",
     convolution},
    {"aten::conv1d(Tensor input, Tensor weight, Tensor? bias=None, SymInt[1] stride=[1], SymInt[1] "
     "padding=[0], SymInt[1] dilation=[1], SymInt groups=1)",
     conv_nd<1>},
    {"aten::conv1d.padding(Tensor input, Tensor weight, Tensor? bias=None, SymInt[1] stride=[1], str "
     "padding=\"valid\", SymInt[1] dilation=[1], SymInt groups=1)",
     conv_nd<1>},
    {"aten::conv2d(Tensor input, Tensor weight, Tensor? bias=None, SymInt[2] stride=[1, 1], SymInt[2] "
     "padding=[0, 0], SymInt[2] dilation=[1, 1], SymInt groups=1)",
     conv_nd<2>},
    {"aten::conv2d.padding(Tensor input, Tensor weight, Tensor? bias=None, SymInt[2] stride=[1, 1], str "
     "padding=\"valid\", SymInt[2] dilation=[1, 1], SymInt groups=1)",
     conv_nd<2>},
    {"aten::conv3d(Tensor input, Tensor weight, Tensor? bias=None, SymInt[3] stride=[1, 1, 1], SymInt[3] "
     "padding=[0, 0, 0], SymInt[3] dilation=[1, 1, 1], SymInt groups=1)",
     conv_nd<3>},
    {"aten::conv3d.padding(Tensor input, Tensor weight, Tensor? bias=None, SymInt[3] stride=[1, 1, 1], str "
     "padding=\"valid\", SymInt[3] dilation=[1, 1, 1], SymInt groups=1)",
     conv_nd<3>},
    {"aten::conv_tbc(Tensor self, Tensor weight, Tensor bias, int pad=0)", conv_tbc},
    {"aten::conv_transpose1d(Tensor input, Tensor weight, Tensor? bias=None, SymInt[1] stride=[1], SymInt[1] "
     "padding=[0], SymInt[1] output_padding=[0], SymInt groups=1, SymInt[1] dilation=[1])",
     conv_nd<1, true>},
    {"aten::conv_transpose2d.input(Tensor input, Tensor weight, Tensor? bias=None, SymInt[2] stride=[1, 1], "
     "SymInt[2] padding=[0, 0], SymInt[2] output_padding=[0, 0], SymInt groups=1, SymInt[2] dilation=[1, 1])",
     conv_nd<2, true>},
    {"aten::conv_transpose3d.input(Tensor input, Tensor weight, Tensor? bias=None, SymInt[3] stride=[1, 1, "
     "1], SymInt[3] padding=[0, 0, 0], SymInt[3] output_padding=[0, 0, 0], SymInt groups=1, SymInt[3] "
     "dilation=[1, 1, 1])",
     conv_nd<3, true>},
    {"aten::convolution_backward(Tensor grad_output, Tensor input, Tensor weight, SymInt[]? bias_sizes, "
     "SymInt[] stride, SymInt[] padding, SymInt[] dilation, bool transposed, SymInt[] output_padding, SymInt "
     "groups, bool[3] output_mask)",
     convolution_backward},
};

}  // namespace

extern constexpr Family kConvolutionFamily{"Convolutions", kRows};

}  // namespace ferrule::aten
