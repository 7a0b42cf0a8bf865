#include "backends/cpu/run/elementwise/chain.h"

#include <algorithm>
#include <bit>
#include <new>

#include "base/limits.h"

namespace ferrule::cpu {
namespace {

using Instructions = std::span<const fb::Instruction>;
constexpr size_t kMaxValues = Tiling::kMaxInputs + ChainPlan::kMaxInstructions;

bool run_block(const void* memory, void* const* operands, std::byte* workspace, int64_t rows,
               int64_t columns) {
  const auto& plan = *static_cast<const ChainPlan*>(memory);
  const auto at = [&](const ChainPlan::Place& place) {
    void* const operand = operands[place.operand];
    return static_cast<float*>(place.is_temporary ? workspace + place.workspace_offset : operand);
  };
  for (const ChainPlan::Operation& op : std::span(plan.operations, plan.length)) {
    if (op.binary != nullptr) {
      op.binary(at(op.a), at(op.b), at(op.y), rows, columns, op.a.row_stride, op.b.row_stride,
                op.y.row_stride);
    } else {
      op.unary(at(op.a), at(op.y), rows, columns, op.a.row_stride, op.y.row_stride, op.alpha, op.beta);
    }
  }
  return true;
}

bool execute_direct(const void* plan, const StepCall& call) {
  const Tiling& tiling = static_cast<const ChainPlan*>(plan)->tiling;
  alignas(kAlignment) std::byte workspace[Tiling::kWorkspaceBytes];
  return run_block(plan, call.data, workspace, tiling.direct_rows(), tiling.direct_columns());
}

bool execute_tiled(const void* plan, const StepCall& call) {
  return static_cast<const ChainPlan*>(plan)->tiling.run(call, run_block, plan);
}

/// A unary instruction's `b` means nothing.
size_t second_operand(const fb::Instruction& instruction) {
  return instruction.is_binary() ? instruction.b() : instruction.a();
}

bool reads_only_earlier_values(Instructions instructions, size_t inputs) {
  size_t defined = inputs;
  for (const fb::Instruction& instruction : instructions) {
    if (instruction.a() >= defined || second_operand(instruction) >= defined) return false;
    ++defined;
  }
  return true;
}

/// A bit for each input that can stay one element a row: no instruction needs whole rows of it.
uint32_t find_repeated_inputs(const Tiling& tiling, Instructions instructions, size_t inputs) {
  uint32_t repeated = 0;
  for (size_t i = 0; i < inputs; ++i) repeated |= tiling.is_constant_in_rows(i) ? 1U << i : 0;
  for (const fb::Instruction& instruction : instructions) {
    if ((repeated >> second_operand(instruction) & 1U) != 0) repeated &= ~(1U << instruction.a());
  }
  return repeated;
}

/// Gives each result but the last a temporary that no value still in use has, and returns how many there are.
size_t assign_temporaries(Instructions instructions, size_t inputs, uint8_t (&temporary_of)[kMaxValues]) {
  size_t last_use[kMaxValues] = {};
  for (size_t i = 0; i < instructions.size(); ++i) {
    last_use[instructions[i].a()] = last_use[second_operand(instructions[i])] = i;
  }
  size_t count = 0;
  for (size_t i = 0; i + 1 < instructions.size(); ++i) {
    uint32_t taken = 0;
    for (size_t value = inputs; value < inputs + i; ++value) {
      if (last_use[value] >= i) taken |= 1U << temporary_of[value];
    }
    temporary_of[inputs + i] = static_cast<uint8_t>(std::countr_one(taken));
    count = std::max<size_t>(count, temporary_of[inputs + i] + 1U);
  }
  return count;
}

/// Picks the function and returns its cost, or 0 if there is none.
int64_t choose_function(const fb::Instruction& instruction, uint32_t repeated_inputs, Isa isa,
                        ChainPlan::Operation& op) {
  op = {.alpha = instruction.alpha(), .beta = instruction.beta()};
  if (!instruction.is_binary()) {
    const auto kind = static_cast<UnaryKind>(instruction.kind());
    op.unary = find_activation(kind, isa);
    return op.unary != nullptr ? activation_cycles(kind) : 0;
  }
  Repeated repeated = Repeated::kNeither;
  if ((repeated_inputs >> instruction.a() & 1U) != 0) repeated = Repeated::kFirst;
  if ((repeated_inputs >> instruction.b() & 1U) != 0) repeated = Repeated::kSecond;
  const auto kind = static_cast<BinaryKind>(instruction.kind());
  op.binary = find_arithmetic(kind, repeated, isa);
  return op.binary != nullptr ? arithmetic_cycles(kind) : 0;
}

Execute prepare(const StepSetup& step, void* plan, Status& status) {
  const auto& stored = *step.as<fb::Chain>().instructions();
  return prepare_chain(step, {reinterpret_cast<const fb::Instruction*>(stored.Data()), stored.size()}, plan,
                       status);
}

}  // namespace

Execute prepare_chain(const StepSetup& step, Instructions instructions, void* memory, Status& status) {
  const auto is_float32 = [](const Operand& operand) { return operand.dtype == DType::kFloat32; };
  if (!Tiling::accepts(step) || !is_float32(step.outputs[0]) || !std::ranges::all_of(step.inputs, is_float32))
    return malformed(status, "a chain takes 1 to 8 float32 inputs of its output's shape");
  const size_t inputs = step.inputs.size();
  if (instructions.empty() || instructions.size() > ChainPlan::kMaxInstructions ||
      !reads_only_earlier_values(instructions, inputs))
    return malformed(status, "a chain takes 1 to 24 instructions, each of earlier values");

  ChainPlan& plan = *new (memory) ChainPlan;
  Tiling& tiling = plan.tiling;
  plan.length = instructions.size();
  tiling.choose_axes(step);
  const uint32_t repeated = find_repeated_inputs(tiling, instructions, inputs);
  int64_t cycles = 0;
  for (size_t i = 0; i < plan.length; ++i) {
    const int64_t cost = choose_function(instructions[i], repeated, step.isa, plan.operations[i]);
    if (cost == 0) return malformed(status, "an elementwise function that takes no floats");
    cycles += cost;
  }
  uint8_t temporary_of[kMaxValues] = {};
  tiling.choose_blocks(step.threads, assign_temporaries(instructions, inputs, temporary_of), repeated,
                       cycles);

  const auto place_of = [&](size_t value) -> ChainPlan::Place {
    if (value < inputs || value + 1 == inputs + plan.length) {
      const size_t operand = std::min(value, inputs);
      return {tiling.row_stride(operand), 0, static_cast<uint8_t>(operand), false};
    }
    return {tiling.temporary_row_stride(),
            static_cast<uint16_t>(tiling.temporary_offset(temporary_of[value])), 0, true};
  };
  for (size_t i = 0; i < plan.length; ++i) {
    plan.operations[i].a = place_of(instructions[i].a());
    plan.operations[i].b = place_of(second_operand(instructions[i]));
    plan.operations[i].y = place_of(inputs + i);
  }
  return tiling.is_direct() ? execute_direct : execute_tiled;
}

extern constexpr Kernel kChainKernel{sizeof(ChainPlan), kVaries, 1, prepare, nullptr};

}  // namespace ferrule::cpu
