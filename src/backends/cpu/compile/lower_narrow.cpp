// Products with narrow weights.
#include "backends/cpu/compile/lower_products.h"
#include "backends/cpu/compile/narrow_weights.h"

namespace ferrule::cpu {

using namespace ir;

namespace {

/// How the full tensors of a product are read, and seen as images whose positions are evenly spaced.
struct Arrangement {
  Layout layout;
  std::function<View(const View&)> as_positions;
};

Arrangement arrange_rows(Lowering& lowering, const ProductCall& call) {
  const MatrixRows rows(lowering, call);
  return {rows.layout, [rows](const View& view) {
            return rows.as_matrix(view)->repeated(0, 1).repeated(0, 1).repeated(0, 1);
          }};
}

Arrangement arrange_images(int rank) {
  const auto is_even = [](const View& view) {
    const View image = as_image(view);
    return view.is_unit(1) &&
           image.reshaped({product({image.shape.begin(), image.shape.end() - 1}), view.shape[1]});
  };
  return {{Layout::channels_last(rank).order, is_even}, as_image};
}

/// A scale or a zero point of x.
View row_parameter(Lowering& lowering, Value parameter, const Product& op, const Arrangement& arrangement) {
  if (!parameter || product(parameter.shape()) == 1) return lowering.read(parameter);
  Shape shape = op.type.shape;
  shape.back() = 1;
  View rows = lowering.read(parameter).broadcast(shape);
  if (!arrangement.layout.accepts(rows)) {
    const View copied = lowering.plan().allocate({rows.dtype, shape}, arrangement.layout.order);
    lowering.copy(rows, copied);
    rows = copied;
  }
  rows = arrangement.as_positions(rows);
  rows.shape.pop_back();
  rows.strides.pop_back();
  return rows;
}

}  // namespace

void lower_narrow(Lowering& lowering, const Node& node, const ProductCall& call) {
  const Product& op = call.op;
  const Values& inputs = call.inputs;
  const Arrangement arrangement =
      op.conv ? arrange_images(node.output().rank()) : arrange_rows(lowering, call);
  const bool is_depthwise = op.narrow->form == fb::NarrowForm::Depthwise;
  NarrowWeights weights;
  if (is_depthwise) {
    const Shape& shape = inputs[Product::kWeights].shape();
    weights.panels = lowering.pack(centred_weights(call),
                                   {1, shape[0], product({shape.begin() + 2, shape.end()})}, {0, 2, 1});
  } else {
    weights = store_narrow_weights(call, lowering.plan());
  }
  std::vector<View> operands =
      epilogue_operands(lowering, call, arrangement.layout, arrangement.as_positions);
  const Layout x_layout = op.conv ? Layout::channels_last(node.output().rank()) : arrangement.layout;
  operands.insert(operands.begin(),
                  {arrangement.as_positions(lowering.read(inputs[Product::kX], x_layout)), weights.panels});
  const auto vector = [&](Product::Input input) { return lowering.read(inputs[input], Layout::dense(1)); };
  operands.insert(operands.end(), {weights.block_scales, weights.block_zeros, weights.totals,
                                   is_depthwise ? View() : vector(Product::kZeros), vector(Product::kOffsets),
                                   vector(Product::kScales),
                                   row_parameter(lowering, inputs[Product::kInputScales], op, arrangement),
                                   row_parameter(lowering, inputs[Product::kInputZeros], op, arrangement)});
  const std::vector<Window> windows = op.conv ? op.conv->windows : std::vector<Window>();
  fb::NarrowConvT step;
  step.windows = image_windows(windows);
  step.groups = op.conv ? static_cast<int>(op.conv->groups) : 1;
  step.form = op.narrow->form;
  step.has_nibbles = op.narrow->has_nibbles;
  step.block = op.narrow->block;
  step.y_zero = op.narrow->y_zero;
  step.epilogue = epilogue_of(op);
  lowering.emit(std::move(step), std::move(operands),
                {arrangement.as_positions(lowering.write(node.output(), arrangement.layout))},
                image_padding(windows, &Window::pad_before));
}

}  // namespace ferrule::cpu
