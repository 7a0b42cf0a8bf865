// Operators that rank and choose elements, or draw them at random.
#include "backends/cpu/compile/lowering.h"
#include "ir/ops/random.h"
#include "ir/ops/selection.h"

namespace ferrule::cpu {

using namespace ir;

namespace {

/// For a kernel that takes its inputs in any layout, and gives dense outputs.
template <class Attributes>
void emit_to_dense(Lowering& lowering, const Node& node, size_t input_count, Attributes attributes) {
  std::vector<View> inputs;
  std::vector<View> outputs;
  for (size_t i = 0; i < input_count; ++i) inputs.push_back(lowering.read(node.input(i)));
  for (const Value output : node.outputs)
    outputs.push_back(lowering.write(output, Layout::dense(output.rank())));
  lowering.emit(attributes, std::move(inputs), std::move(outputs));
}

void lower_top_k(Lowering& lowering, const Node& node) {
  const TopK& op = *node.as<TopK>();
  const View x = lowering.read(node.input(0));
  const Order order = Layout::with_unit(x.order(), op.axis).order;
  std::vector<View> outputs;
  for (const Value output : node.outputs) {
    outputs.push_back(
        lowering.is_used(output) ? lowering.write(output, Layout::any(x.order())).transposed(order) : View());
  }
  fb::TopKT step;
  step.smallest = op.smallest;
  lowering.emit(step, {x.transposed(order)}, std::move(outputs));
}

void lower_sort_rows(Lowering& lowering, const Node& node) {
  emit_to_dense(lowering, node, 1, fb::SortRowsT());
}

void lower_find_true(Lowering& lowering, const Node& node) {
  emit_to_dense(lowering, node, 1, fb::FindTrueT());
}

void lower_suppress(Lowering& lowering, const Node& node) {
  fb::SuppressT step;
  step.centred_boxes = node.as<Suppress>()->centred_boxes;
  emit_to_dense(lowering, node, 5, step);
}

void lower_random(Lowering& lowering, const Node& node) {
  fb::RandomT step;
  step.normal = node.as<Random>()->normal;
  emit_to_dense(lowering, node, 1, step);
}

}  // namespace

std::vector<Rule> selection_rules() {
  return {{typeid(TopK), lower_top_k},
          {typeid(SortRows), lower_sort_rows},
          {typeid(FindTrue), lower_find_true},
          {typeid(Suppress), lower_suppress},
          {typeid(Random), lower_random}};
}

}  // namespace ferrule::cpu
