// Operators on whole rows and matrices. Their kernels take any strides.
#include "backends/cpu/compile/lowering.h"
#include "ir/ops/transforms.h"

namespace ferrule::cpu {

using namespace ir;

namespace {

void lower_accumulate(Lowering& lowering, const Node& node) {
  const Accumulate& op = *node.as<Accumulate>();
  const View x = lowering.read(node.input(0));
  const View y = lowering.write(node.output(), like(x.order(), x.shape));
  const Size& extent = node.output().extent(op.axis);
  const auto as_rows = [&](const View& view) {
    return (op.reverse ? view.sliced(op.axis, max(extent - 1, 0), extent, -1) : view)
        .transposed(Layout::with_unit(x.order(), op.axis).order);
  };
  fb::AccumulateT step;
  step.kind = static_cast<uint8_t>(op.kind);
  step.exclusive = op.exclusive;
  lowering.emit(step, {as_rows(x)}, {as_rows(y)});
}

template <class Attributes>
void emit_in_any_layout(Lowering& lowering, const Node& node, Attributes attributes) {
  lowering.emit(attributes, {lowering.read(node.input(0))},
                {lowering.write(node.output(), Layout::any(row_major(node.output().shape().size())))});
}

void lower_fourier(Lowering& lowering, const Node& node) {
  fb::FourierT step;
  step.inverse = node.as<Fourier>()->inverse;
  emit_in_any_layout(lowering, node, step);
}

void lower_determinant(Lowering& lowering, const Node& node) {
  emit_in_any_layout(lowering, node, fb::DeterminantT());
}

}  // namespace

std::vector<Rule> transform_rules() {
  return {{typeid(Accumulate), lower_accumulate},
          {typeid(Fourier), lower_fourier},
          {typeid(Determinant), lower_determinant}};
}

}  // namespace ferrule::cpu
