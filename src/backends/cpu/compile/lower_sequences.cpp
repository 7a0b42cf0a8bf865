// Attention and recurrent layers.
#include "backends/cpu/compile/lowering.h"

namespace ferrule::cpu {

using namespace ir;

namespace {

Layout last_axis_unit(Value value) {
  return Layout::with_unit(row_major(value.shape().size()), value.rank() - 1);
}

View read_rows(Lowering& lowering, Value value) {
  return value ? lowering.read(value, last_axis_unit(value)) : View();
}

fb::AttentionT step_of(const Attention& op) {
  fb::AttentionT step;
  step.scale = op.scale;
  step.zeroes_nan = op.zeroes_nan;
  step.only_hidden = op.only_hidden;
  return step;
}

/// Heads are joined again next, which is free where they lie side by side.
View write_heads(Lowering& lowering, Value value) {
  return lowering.write(value, Layout::with_unit({0, 2, 1, 3}, 3));
}

void lower_packed_attention(Lowering& lowering, const Node& node) {
  const PackedAttention& op = *node.as<PackedAttention>();
  fb::PackedAttentionT step;
  step.each = std::make_unique<fb::AttentionT>(step_of(op.each));
  const std::vector<View> inputs{read_rows(lowering, node.input(0)), lowering.read(node.input(1)),
                                 read_rows(lowering, node.input(2)), read_rows(lowering, node.input(3))};
  lowering.emit(std::move(step), inputs, {write_heads(lowering, node.output())}, {op.longest});
}

void lower_attention(Lowering& lowering, const Node& node) {
  const View q = read_rows(lowering, node.input(0));
  const View k = lowering.read(node.input(1));
  const View v = read_rows(lowering, node.input(2));
  const View mask =
      node.input(3) ? lowering.read(node.input(3)).broadcast({q.shape[0], q.shape[1], q.shape[2], k.shape[2]})
                    : View();
  lowering.emit(step_of(*node.as<Attention>()), {q, k, v, mask}, {write_heads(lowering, node.output())});
}

void lower_recurrent(Lowering& lowering, const Node& node) {
  const Recurrent& op = *node.as<Recurrent>();
  const Size& units = node.output().extent(3);
  const int64_t gates = gate_count(op.cell);
  const auto panels = [&](Recurrent::Input input) {
    return lowering.pack(node.input(input), {op.directions() * gates, units, node.input(input).extent(2)},
                         {0, 2, 1});
  };
  const auto dense = [&](Recurrent::Input input, const Shape& shape) {
    return node.input(input) ? *lowering.read(node.input(input), Layout::dense(2)).reshaped(shape) : View();
  };
  const std::vector<View> inputs{read_rows(lowering, node.input(Recurrent::kX)),
                                 panels(Recurrent::kWeights),
                                 panels(Recurrent::kFeedback),
                                 dense(Recurrent::kBias, {op.directions(), 2, gates, units}),
                                 lowering.read(node.input(Recurrent::kLengths)),
                                 read_rows(lowering, node.input(Recurrent::kFirstH)),
                                 read_rows(lowering, node.input(Recurrent::kFirstC)),
                                 dense(Recurrent::kPeepholes, {op.directions(), 3, units})};
  std::vector<View> outputs(3);
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    // Exporters put the two directions side by side next.
    const Layout layout = i == 0 ? Layout::with_unit({0, 2, 1, 3}, 3) : last_axis_unit(node.outputs[i]);
    if (lowering.is_used(node.outputs[i])) outputs[i] = lowering.write(node.outputs[i], layout);
  }

  fb::RecurrentT step;
  step.cell = static_cast<uint8_t>(op.cell);
  step.direction = static_cast<uint8_t>(op.direction);
  for (const Function& activation : op.activations) step.activations.push_back(to_activation(activation));
  step.clip = op.clip;
  step.linear_before_reset = op.linear_before_reset;
  step.couple_input_forget = op.couple_input_forget;
  lowering.emit(std::move(step), inputs, outputs);
}

}  // namespace

std::vector<Rule> sequence_rules() {
  return {{typeid(Attention), lower_attention},
          {typeid(PackedAttention), lower_packed_attention},
          {typeid(Recurrent), lower_recurrent}};
}

}  // namespace ferrule::cpu
