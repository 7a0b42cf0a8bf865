// Convolutions and matrix products.
#include "backends/cpu/compile/lowering.h"
#include "backends/cpu/compile/product.h"

namespace ferrule::cpu {

using namespace ir;

namespace {

constexpr size_t kImageAxes = 3;

std::unique_ptr<fb::EpilogueT> epilogue_of(const Product& op) {
  auto epilogue = std::make_unique<fb::EpilogueT>();
  epilogue->activation = std::make_unique<fb::Activation>(to_activation(op.activation));
  return epilogue;
}

/// x, the weights and the epilogue's operands, each full tensor read in `layout` and put through `arrange`.
std::vector<View> product_operands(Lowering& lowering, const Node& node, const View& weights,
                                   const Layout& layout, const std::function<View(const View&)>& arrange) {
  const auto full = [&](Product::Input input) {
    return node.input(input) ? arrange(lowering.read(node.input(input), layout)) : View();
  };
  const auto vector = [&](Product::Input input) {
    return lowering.read(node.input(input), Layout::dense(1));
  };
  return {full(Product::kX),      weights,
          vector(Product::kBias), vector(Product::kSlope),
          full(Product::kBefore), full(Product::kAfter)};
}

void lower_dense(Lowering& lowering, const Node& node, const Product& op) {
  const Value weights = node.input(Product::kWeights);
  // Rows may come in any order, as long as the result has the same.
  const Order order =
      Layout::with_unit(lowering.read(node.input(Product::kX)).order(), op.channel_axis()).order;
  const auto as_matrix = [&](const View& view) {
    const View rows = view.transposed(order);
    return rows.reshaped({product({rows.shape.begin(), rows.shape.end() - 1}), rows.shape.back()});
  };
  const Layout layout{order,
                      [&](const View& view) { return view.is_unit(op.channel_axis()) && as_matrix(view); }};
  const auto arrange = [&](const View& view) { return *as_matrix(view); };
  const View panels = lowering.pack(weights, {1, weights.extent(0), weights.extent(1)}, row_major(3));
  std::vector<View> operands = product_operands(lowering, node, panels, layout, arrange);
  fb::DenseT step;
  step.epilogue = epilogue_of(op);
  lowering.emit(std::move(step), std::move(operands), {arrange(lowering.write(node.output(), layout))});
}

View conv_weights(Lowering& lowering, Value weights, int64_t groups, fb::ConvWeights& form) {
  const Shape& shape = weights.shape();
  if (weights.dtype() != DType::kFloat32) {
    form = fb::ConvWeights::Plain;
    return as_image(lowering.read(weights)).transposed({0, 4, 1, 2, 3});
  }
  const Size taps = product({shape.begin() + 2, shape.end()});
  if (groups > 1 && shape[0] == groups && shape[1] == 1) {
    form = fb::ConvWeights::Depthwise;
    return lowering.pack(weights, {1, groups, taps}, {0, 2, 1});
  }
  form = fb::ConvWeights::Panels;
  return lowering.pack(weights, {groups, floor_div(shape[0], groups), shape[1], taps}, {0, 3, 2, 1});
}

void lower_conv(Lowering& lowering, const Node& node, const Product& op) {
  fb::ConvT step;
  step.windows = image_windows(op.conv->windows);
  step.groups = static_cast<int>(op.conv->groups);
  step.transposed = op.conv->transposed;
  step.epilogue = epilogue_of(op);
  const View weights = conv_weights(lowering, node.input(Product::kWeights), op.conv->groups, step.weights);
  const Layout layout = Layout::channels_last(node.output().rank());
  std::vector<View> operands = product_operands(lowering, node, weights, layout, as_image);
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
  const std::optional<Product> op = node.as<Product>() != nullptr ? *node.as<Product>() : as_product(node);
  if (!op) {
    lower_matmul(lowering, node);
  } else if (op->conv) {
    lower_conv(lowering, node, *op);
  } else {
    lower_dense(lowering, node, *op);
  }
}

}  // namespace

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
  return {{typeid(Product), lower_product}, {typeid(Conv), lower_product}, {typeid(MatMul), lower_product}};
}

}  // namespace ferrule::cpu
