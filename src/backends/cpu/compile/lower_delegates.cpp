// The steps that call other backends.
#include "backends/cpu/compile/lowering.h"
#include "partition/delegated.h"

namespace ferrule::cpu {

using namespace ir;

namespace {

/// Dense in the order that the backend has asked for.
Layout delegate_layout(const std::vector<Order>& orders, size_t index, Value value) {
  const Order order =
      index < orders.size() && !orders[index].empty() ? orders[index] : row_major(value.shape().size());
  return {order, [order](const View& view) { return view.transposed(order).is_dense(); }};
}

std::vector<View> delegate_outputs(Lowering& lowering, const Node& node, const std::vector<Order>& orders) {
  std::vector<View> outputs;
  for (const Value output : node.outputs) {
    const Layout layout = delegate_layout(orders, outputs.size(), output);
    outputs.push_back(lowering.write(output, layout).transposed(layout.order));
  }
  return outputs;
}

void lower_delegated(Lowering& lowering, const Node& node) {
  const Delegated& op = *node.as<Delegated>();
  Plan& plan = lowering.plan();
  fb::DelegateT step;
  step.index = static_cast<uint32_t>(plan.method().delegates.size());
  fb::DelegateInfoT& info = *plan.method().delegates.emplace_back(std::make_unique<fb::DelegateInfoT>());
  info.backend = op.backend;
  info.blob = plan.add_weight({fb::WeightLayout::Blob, op.blob.count(), [blob = op.blob] { return blob; }});
  info.late_outputs = static_cast<uint32_t>(op.late_outputs);

  int slot = 0;
  for (const Delegated::State& held : op.states) {
    fb::StateT& state = *plan.method().states.emplace_back(std::make_unique<fb::StateT>());
    plan.describe_port(*(state.current = std::make_unique<fb::PortT>()), held.input_name, held.type);
    plan.describe_port(*(state.next = std::make_unique<fb::PortT>()), held.output_name, held.next_type);
    state.delegate = static_cast<int>(step.index);
    state.slot = slot++;
  }
  std::vector<View> inputs;
  for (const Value input : node.inputs) {
    const Layout layout = delegate_layout(op.input_orders, inputs.size(), input);
    inputs.push_back(lowering.read(input, layout).transposed(layout.order));
  }
  lowering.emit(step, inputs, delegate_outputs(lowering, node, op.output_orders));
}

void lower_delegated_outputs(Lowering& lowering, const Node& node) {
  fb::DelegateT step;
  const auto& delegates = lowering.plan().method().delegates;
  // A backend may have been given the nodes that pick out the extents.
  step.index = static_cast<uint32_t>(delegates.size() - 1);
  while (delegates.at(step.index)->late_outputs == 0) --step.index;
  lowering.emit(step, {}, delegate_outputs(lowering, node, {}));
}

}  // namespace

std::vector<Rule> delegate_rules() {
  return {{typeid(Delegated), lower_delegated}, {typeid(DelegatedOutputs), lower_delegated_outputs}};
}

}  // namespace ferrule::cpu
