// Convolutions and matrix products.
#include "backends/cpu/compile/lower_products.h"

#include <algorithm>
#include <cmath>

namespace ferrule::cpu {

using namespace ir;

namespace {

constexpr size_t kImageAxes = 3;

std::optional<View> rows_in_order(const View& view, const Order& order) {
  const View rows = view.transposed(order);
  return rows.reshaped({product({rows.shape.begin(), rows.shape.end() - 1}), rows.shape.back()});
}

/// x, the weights and the epilogue's operands.
std::vector<View> product_operands(Lowering& lowering, const ProductCall& call, const View& weights,
                                   const Layout& layout, const std::function<View(const View&)>& arrange) {
  const View x = arrange(lowering.read(call.inputs[Product::kX], layout));
  std::vector<View> operands = epilogue_operands(lowering, call, layout, arrange);
  operands.insert(operands.begin(), {x, weights});
  return operands;
}

void lower_dense(Lowering& lowering, const Node& node, const ProductCall& call) {
  const Value weights = call.inputs[Product::kWeights];
  const MatrixRows rows(lowering, call);
  const auto arrange = [&](const View& view) { return *rows.as_matrix(view); };
  const View panels = lowering.pack(weights, {1, weights.extent(0), weights.extent(1)}, row_major(3));
  std::vector<View> operands = product_operands(lowering, call, panels, rows.layout, arrange);
  fb::DenseT step;
  step.epilogue = epilogue_of(call.op);
  lowering.emit(std::move(step), std::move(operands), {arrange(lowering.write(node.output(), rows.layout))});
}

View conv_weights(Lowering& lowering, const Product& op, Value weights, fb::ConvWeights& form) {
  const int64_t groups = op.conv->groups;
  const Shape& shape = weights.shape();
  if (weights.dtype() != DType::kFloat32) {
    form = fb::ConvWeights::Plain;
    return as_image(lowering.read(weights)).transposed({0, 4, 1, 2, 3});
  }
  const Size taps = product({shape.begin() + 2, shape.end()});
  if (op.is_depthwise(weights)) {
    form = fb::ConvWeights::Depthwise;
    return lowering.pack(weights, {1, groups, taps}, {0, 2, 1});
  }
  form = fb::ConvWeights::Panels;
  return lowering.pack(weights, {groups, floor_div(shape[0], groups), shape[1], taps}, {0, 3, 2, 1});
}

fb::ConvT conv_attributes(const Product& op) {
  fb::ConvT step;
  step.windows = image_windows(op.conv->windows);
  step.groups = static_cast<int>(op.conv->groups);
  step.transposed = op.conv->transposed;
  step.epilogue = epilogue_of(op);
  return step;
}

/// Weights with few digits, such as integers or those of a fixed filter, may be meant to give exact sums.
bool has_long_fractions(const Tensor* weights) {
  constexpr int64_t kMostSamples = 4096;
  constexpr double kFinestExactStep = 0x1p-10;
  if (weights == nullptr || weights->dtype() != DType::kFloat32 || weights->count() == 0) return false;
  const int64_t outputs = weights->shape()[0];
  const int64_t sampled = std::min(outputs, ceil_div(kMostSamples, weights->count() / outputs));
  return std::ranges::any_of(weights->sliced(0, 0, sampled, outputs / sampled).reals(),
                             [](double weight) { return std::fmod(weight, kFinestExactStep) != 0; });
}

/// The panels [1, P, C, 16], with each row times its channel's gate.
View gated_panels(Lowering& lowering, const View& panels, Value gate) {
  const View factors = lowering.read(gate).transposed({0, 2, 1, 3}).broadcast(panels.shape);
  const View gated = lowering.plan().allocate({panels.dtype, panels.shape}, row_major(panels.shape.size()));
  fb::BinaryT step;
  step.kind = static_cast<uint8_t>(BinaryKind::kMul);
  lowering.emit_unmetered(step, {panels, factors}, {gated});
  return gated;
}

void lower_conv(Lowering& lowering, const Node& node, const ProductCall& call) {
  const Product& op = call.op;
  fb::ConvT step = conv_attributes(op);
  step.may_transform = lowering.fuses() && !is_pointwise(*op.conv) &&
                       has_long_fractions(call.inputs[Product::kWeights].constant());
  View weights = conv_weights(lowering, op, call.inputs[Product::kWeights], step.weights);
  if (const Value gate = call.inputs[Product::kGate]) weights = gated_panels(lowering, weights, gate);
  const Layout layout = Layout::channels_last(node.output().rank());
  std::vector<View> operands = product_operands(lowering, call, weights, layout, as_image);
  const Shape padding = image_padding(op.conv->windows, &Window::pad_before);
  if (step.weights != fb::ConvWeights::Plain || !node.input(Product::kBias)) {
    lowering.emit(std::move(step), std::move(operands), {as_image(lowering.write(node.output(), layout))},
                  padding);
    return;
  }
  // The plain kernel has no epilogue.
  const View bias = std::exchange(operands[Product::kBias], {});
  const View sums = as_image(lowering.plan().allocate(node.output().type(), layout.order));
  lowering.emit(std::move(step), std::move(operands), {sums}, padding);
  lowering.emit(fb::BinaryT(), {sums, bias.broadcast(sums.shape)},
                {as_image(lowering.write(node.output(), layout))});
}

void lower_matmul(Lowering& lowering, const Node& node) {
  const Value y = node.output();
  const auto with_batch = [&](Value x) {
    Shape shape(y.shape().begin(), y.shape().end() - 2);
    shape.insert(shape.end(), {x.extent(-2), x.extent(-1)});
    return lowering.read(x).broadcast(shape);
  };
  lowering.emit(fb::MatMulT(), {with_batch(node.input(0)), with_batch(node.input(1))},
                {lowering.write(y, Layout::with_unit(row_major(y.shape().size()), y.rank() - 1))});
}

void lower_product(Lowering& lowering, const Node& node) {
  const std::optional<ProductCall> call = as_product(&node);
  if (!call) {
    lower_matmul(lowering, node);
  } else if (call->op.narrow) {
    lower_narrow(lowering, node, *call);
  } else if (call->op.conv) {
    lower_conv(lowering, node, *call);
  } else {
    lower_dense(lowering, node, *call);
  }
}

void lower_product_chain(Lowering& lowering, const Node& node) {
  const Layout layout = Layout::channels_last(node.output().rank());
  const std::vector<Product>& stages = node.as<ProductChain>()->stages;
  fb::ConvChainT step;
  std::vector<View> operands{as_image(lowering.read(node.input(0), layout))};
  for (const Product& stage : stages) {
    if (!keeps_positions(*stage.conv)) step.sliding = static_cast<uint8_t>(step.stages.size());
    if (&stage != &stages.back()) step.channels.push_back(static_cast<int>(stage.type.shape[1].constant()));
    fb::ConvT& conv = *step.stages.emplace_back(std::make_unique<fb::ConvT>(conv_attributes(stage)));
    operands.push_back(conv_weights(lowering, stage, node.input(operands.size()), conv.weights));
    for (size_t i = 1; i < ProductChain::kInputsPerStage; ++i)
      operands.push_back(lowering.read(node.input(operands.size()), Layout::dense(1)));
  }
  while (operands.size() < node.inputs.size())
    operands.push_back(as_image(lowering.read(node.input(operands.size()), layout)));
  const Shape padding = image_padding(stages[step.sliding].conv->windows, &Window::pad_before);
  lowering.emit(std::move(step), std::move(operands), {as_image(lowering.write(node.output(), layout))},
                padding);
}

}  // namespace

std::unique_ptr<fb::EpilogueT> epilogue_of(const Product& op) {
  auto epilogue = std::make_unique<fb::EpilogueT>();
  epilogue->activation = std::make_unique<fb::Activation>(to_activation(op.activation));
  return epilogue;
}

std::vector<View> epilogue_operands(Lowering& lowering, const ProductCall& call, const Layout& layout,
                                    const std::function<View(const View&)>& arrange) {
  const auto full = [&](Product::Input input) {
    return call.inputs[input] ? arrange(lowering.read(call.inputs[input], layout)) : View();
  };
  const auto vector = [&](Product::Input input) {
    return lowering.read(call.inputs[input], Layout::dense(1));
  };
  return {vector(Product::kBias), vector(Product::kSlope), full(Product::kBefore), full(Product::kAfter)};
}

MatrixRows::MatrixRows(Lowering& lowering, const ProductCall& call) {
  const int axis = call.op.channel_axis();
  const Order order = Layout::with_unit(lowering.read(call.inputs[Product::kX]).order(), axis).order;
  layout = {order,
            [axis, order](const View& view) { return view.is_unit(axis) && rows_in_order(view, order); }};
}

std::optional<View> MatrixRows::as_matrix(const View& view) const {
  return rows_in_order(view, layout.order);
}

View as_image(const View& view) {
  if (!view.is_present()) return view;
  View image = view;
  while (image.shape.size() < kImageAxes + 2) image = image.repeated(2, 1);
  return image.transposed({0, 2, 3, 4, 1});
}

std::vector<fb::Window> image_windows(const std::vector<Window>& windows) {
  std::vector<fb::Window> stored(kImageAxes - windows.size(), {1, 1, 1});
  for (const Window& window : windows) stored.emplace_back(window.size, window.stride, window.dilation);
  return stored;
}

Shape image_padding(const std::vector<Window>& windows, Size Window::*side) {
  Shape padding(kImageAxes - windows.size());
  for (const Window& window : windows) padding.push_back(window.*side);
  return padding;
}

std::vector<Rule> product_rules() {
  return {{typeid(Product), lower_product},
          {typeid(Conv), lower_product},
          {typeid(MatMul), lower_product},
          {typeid(ProductChain), lower_product_chain}};
}

}  // namespace ferrule::cpu
