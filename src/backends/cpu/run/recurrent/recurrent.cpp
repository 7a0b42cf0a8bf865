#include <algorithm>
#include <new>

#include "backends/cpu/run/panels.h"
#include "backends/cpu/run/recurrent/layer.h"

namespace ferrule::cpu {
namespace {

using enum RecurrentLayer::Slot;
constexpr int64_t kBlockRows = RecurrentLayer::kBlockRows;
constexpr int kInputCount = kY;

const Operand& operand_of(const StepSetup& step, size_t slot) {
  return slot < kInputCount ? step.inputs[slot] : step.outputs[slot - kInputCount];
}

bool has_known_ranks(const StepSetup& step) {
  return step.inputs[kX].rank == 3 && step.inputs[kRecurrence].rank == 4;
}

int64_t task_scratch_bytes(const StepSetup& step) {
  const int64_t steps = step.inputs[kX].shape[0];
  const int64_t batch = step.inputs[kX].shape[1];
  const int64_t rows = RecurrentLayer::kBiasRows + RecurrentLayer::kPeepholeRows +
                       2 * std::min(batch, kBlockRows) +
                       gate_count(static_cast<CellKind>(step.as<fb::Recurrent>().cell())) *
                           std::min(saturating_mul(steps, batch), kBlockRows);
  const int64_t panels = ceil_div(step.inputs[kRecurrence].shape[2], kPanelWidth);
  return saturating_mul(panels, rows * kPanelWidth * static_cast<int64_t>(sizeof(float)));
}

int64_t scratch(const StepSetup& step) {
  if (!has_known_ranks(step)) return 0;
  const int64_t directions =
      static_cast<Direction>(step.as<fb::Recurrent>().direction()) == Direction::kBoth ? 2 : 1;
  const int64_t tasks =
      std::min(static_cast<int64_t>(step.threads), saturating_mul(directions, step.inputs[kX].shape[1]));
  return saturating_mul(std::max(tasks, directions), task_scratch_bytes(step));
}

bool operands_fit(const StepSetup& step, CellKind cell, const RecurrentLayer& layer) {
  const int64_t directions = layer.directions();
  const auto fits = [&](size_t slot, std::initializer_list<int64_t> shape) {
    const Operand& operand = operand_of(step, slot);
    return !operand.present() || (operand.dtype == DType::kFloat32 && operand.has_shape(shape) &&
                                  operand.is_unit(operand.rank - 1));
  };
  for (const size_t slot : {kH, kC, kLastH, kLastC}) {
    if (!fits(slot, {directions, layer.batch, layer.units})) return false;
  }
  for (const size_t slot : {kC, kPeepholes, kLastC}) {
    if (cell != CellKind::kLstm && operand_of(step, slot).present()) return false;
  }
  const Operand& lengths = step.inputs[kLengths];
  return layer.units > 0 && step.inputs[kX].dtype == DType::kFloat32 && step.inputs[kX].is_unit(2) &&
         is_panels(step.inputs[kWeights], directions * layer.gates, layer.inputs, layer.units) &&
         is_panels(step.inputs[kRecurrence], directions * layer.gates, layer.units, layer.units) &&
         fits(kBias, {directions, 2, layer.gates, layer.units}) && step.inputs[kBias].is_dense() &&
         fits(kPeepholes, {directions, RecurrentLayer::kPeepholeRows, layer.units}) &&
         step.inputs[kPeepholes].is_dense() &&
         fits(kY, {layer.steps, directions, layer.batch, layer.units}) &&
         (!lengths.present() || (lengths.dtype == DType::kInt32 && lengths.has_shape({layer.batch})));
}

/// False if the activations or the clip are not valid.
bool choose_functions(const StepSetup& step, CellKind cell, RecurrentLayer& layer) {
  const auto& attributes = step.as<fb::Recurrent>();
  const float clip = attributes.clip();
  const auto per_direction = static_cast<size_t>(std::max<int64_t>(layer.gates - 1, 1));
  if (attributes.activations()->size() != per_direction * static_cast<size_t>(layer.directions()) ||
      !(clip >= 0))
    return false;

  layer.splits_candidate = cell == CellKind::kGru && attributes.linear_before_reset();
  bool is_standard =
      clip == 0 && (layer.splits_candidate || (cell == CellKind::kLstm && !attributes.couple_input_forget() &&
                                               !step.inputs[kPeepholes].present()));
  for (CellRules& rules : layer.rules) {
    rules = {.clip = {clip > 0 ? find_activation(UnaryKind::kClamp, step.isa) : nullptr, -clip, clip},
             .linear_before_reset = attributes.linear_before_reset(),
             .couple_input_forget = attributes.couple_input_forget()};
  }
  size_t next = 0;
  for (const fb::Activation* activation : *attributes.activations()) {
    const auto kind = static_cast<UnaryKind>(activation->kind());
    const ActivationFunction function = find_activation(kind, step.isa);
    if (function == nullptr) return false;
    layer.rules[next / per_direction].activations[next % per_direction] = {function, activation->alpha(),
                                                                           activation->beta()};
    is_standard = is_standard && kind == (next % per_direction == 0 ? UnaryKind::kSigmoid : UnaryKind::kTanh);
    ++next;
  }
  layer.functions =
      find_cell_functions(cell, is_standard, attributes.linear_before_reset(), layer.units, step.isa);
  layer.multiply_chunk = find_chunk_function(step.isa);
  layer.copy = find_activation(UnaryKind::kIdentity, step.isa);
  layer.add = find_arithmetic(BinaryKind::kAdd, Repeated::kNeither, step.isa);
  layer.vectors = ceil_div(layer.units, layer.functions.lanes);
  layer.width = layer.vectors * layer.functions.lanes;
  return true;
}

/// Threads take whole sequences where there are enough, since they then never wait for each other.
void divide_work(size_t threads, RecurrentLayer& layer) {
  constexpr int64_t kFewestRowsPerTask = 4;
  const auto workers = static_cast<int64_t>(threads);
  const int64_t directions = layer.directions();
  const int64_t columns = layer.gates * layer.units;
  const int64_t cycles = saturating_mul(
      product_cycles(layer.batch, layer.inputs + layer.units, directions * columns), layer.steps);
  layer.tasks =
      std::min(workers, task_count(threads, directions * ceil_div(layer.batch, kFewestRowsPerTask), cycles));
  const int64_t step_tasks =
      task_count(threads, workers, product_cycles(std::min(layer.batch, kBlockRows), layer.units, columns));
  if (step_tasks > layer.tasks) layer.tasks = 1;
  layer.product_threads = layer.tasks == 1 ? threads : 1;

  const int64_t shares = ceil_div(layer.tasks, directions);
  layer.group_size = ceil_div(layer.batch, round_up(ceil_div(layer.batch, kBlockRows), shares));
  layer.groups_per_direction = ceil_div(layer.batch, layer.group_size);
  layer.block_steps = std::min(layer.steps, kBlockRows / layer.group_size);
}

bool execute(const void* plan, const StepCall& call) {
  const auto& layer = *static_cast<const RecurrentLayer*>(plan);
  if (const auto* lengths = call.operand<const int32_t>(kLengths); lengths != nullptr) {
    for (int64_t i = 0; i < layer.batch; ++i) {
      const int64_t length = lengths[i * layer.lengths_stride];
      if (length >= 0 && length <= layer.steps) continue;
      return call.status->fail(FERRULE_INVALID_ARGUMENT, "sequence ", i, " has length ", length,
                               ", but the input has ", layer.steps, " steps");
    }
  }
  const auto scratch_of = [&](int64_t task) {
    return reinterpret_cast<float*>(call.scratch + task * layer.task_scratch_bytes);
  };
  if (layer.direction == Direction::kBoth && layer.batch == 1 && layer.tasks == 1 &&
      layer.functions.run != nullptr) {
    run_both_ways(layer, call, scratch_of(0), scratch_of(1));
    return true;
  }
  const int64_t groups = layer.directions() * layer.groups_per_direction;
  parallel_for(call.pool, layer.tasks, [&](int64_t task, size_t /*thread*/) {
    for (int64_t group = task; group < groups; group += layer.tasks) {
      const int64_t direction = group < layer.groups_per_direction ? 0 : 1;
      run_sequences(layer, call, direction,
                    (group - direction * layer.groups_per_direction) * layer.group_size, scratch_of(task));
    }
  });
  return true;
}

Execute prepare(const StepSetup& step, void* plan, Status& status) {
  const auto cell = static_cast<CellKind>(step.as<fb::Recurrent>().cell());
  RecurrentLayer& layer = *new (plan) RecurrentLayer;
  layer.direction = static_cast<Direction>(step.as<fb::Recurrent>().direction());
  if (cell >= CellKind::kCount || layer.direction >= Direction::kCount)
    return malformed(status, "an unknown recurrent cell or direction");
  const Operand& x = step.inputs[kX];
  layer.gates = gate_count(cell);
  layer.steps = x.shape[0];
  layer.batch = x.shape[1];
  layer.inputs = x.shape[2];
  layer.units = step.inputs[kRecurrence].shape[2];
  if (!has_known_ranks(step) || !operands_fit(step, cell, layer))
    return malformed(status, "the operands of a recurrent layer do not fit");
  if (!choose_functions(step, cell, layer))
    return malformed(status, "wrong activations for a recurrent layer");
  divide_work(step.threads, layer);
  layer.task_scratch_bytes = task_scratch_bytes(step);

  const auto state_strides = [&](size_t slot) -> RecurrentLayer::Strides {
    return {0, operand_of(step, slot).strides[0], operand_of(step, slot).strides[1]};
  };
  const Operand& y = operand_of(step, kY);
  layer.x = {x.strides[0], 0, x.strides[1]};
  layer.y = {y.strides[0], y.strides[1], y.strides[2]};
  layer.h = state_strides(kH);
  layer.c = state_strides(kC);
  layer.last_h = state_strides(kLastH);
  layer.last_c = state_strides(kLastC);
  layer.lengths_stride = step.inputs[kLengths].strides[0];
  return execute;
}

}  // namespace

extern constexpr Kernel kRecurrentKernel{sizeof(RecurrentLayer), kInputCount, 3, prepare, scratch};

}  // namespace ferrule::cpu
