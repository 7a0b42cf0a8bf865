#include "backends/vulkan/run/planner.h"

#include "base/limits.h"
#include "runtime/step_errors.h"

namespace ferrule::vulkan {
namespace {

/// The CPU's kernel has the same contract, and checks it.
bool keeps_contract(fb::Kernel type, const Step& step, std::span<const View> outputs, Status& status) {
  const cpu::Kernel* kernel = cpu::find_kernel(type);
  if (kernel == nullptr)
    return status.fail(FERRULE_UNSUPPORTED, "this build leaves out the kernel ", fb::EnumNameKernel(type));
  const std::vector<cpu::Operand> input_operands(step.inputs.begin(), step.inputs.end());
  const std::vector<cpu::Operand> output_operands(outputs.begin(), outputs.end());
  std::vector<std::max_align_t> unused(kernel->plan_bytes / sizeof(std::max_align_t) + 1);
  return cpu::prepare_step(*kernel, {step.attributes, input_operands, output_operands, step.sizes},
                           unused.data(), status) != nullptr;
}

}  // namespace

bool Planner::init(Status& status) {
  return sizes_.init(method_, allocator_, status) && signature_.init(method_, allocator_, status) &&
         buffers_.init(subgraph_.file(), method_, sizes_, unused_arena_, status);
}

bool Planner::plan(std::span<const ferrule_tensor> inputs, CallPlan& plan, Status& status) {
  if (inputs.size() != method_.inputs()->size())
    return damaged(status, "a subgraph has the wrong number of inputs");
  signature_.begin();
  for (uint32_t i = 0; i < inputs.size(); ++i) {
    if (!signature_.bind("input", *method_.inputs()->Get(i), inputs[i], status)) return false;
  }
  if (!passes_checks(status)) return false;
  for (const fb::Port* port : *method_.inputs()) {
    if (std::vector<int64_t> shape; !measure(*port, shape, status)) return false;
  }
  // A state's memory is made once, but its buffer's size is a formula like any other.
  for (const fb::State* state : *method_.states()) {
    if (std::vector<int64_t> shape; !measure(*state->current(), shape, status)) return false;
  }
  for (const fb::Port* port : *method_.outputs()) {
    if (!measure(*port, plan.output_shapes.emplace_back(), status)) return false;
  }
  for (const fb::Buffer* buffer : *method_.buffers()) {
    const int64_t bytes = buffer->kind() == fb::BufferKind::Weight ? 0 : sizes_[buffer->bytes()];
    plan.buffer_bytes.push_back(subgraph_.device_bytes(static_cast<int>(plan.buffer_bytes.size()),
                                                       std::clamp<int64_t>(bytes, 0, kMaxElements)));
  }
  for (int i = 0; i < static_cast<int>(method_.steps()->size()); ++i) {
    const size_t first = plan.dispatches.size();
    if (!add_step(*at(method_.steps(), i), plan.dispatches, status)) return blame(method_, i, status);
    for (Dispatch& dispatch : std::span(plan.dispatches).subspan(first)) dispatch.parameters.label = i;
  }
  return std::all_of(method_.states()->begin(), method_.states()->end(),
                     [&](const fb::State* state) { return add_commit(*state, plan, status); });
}

bool Planner::passes_checks(Status& status) {
  for (const fb::Check* check : *method_.segments()->Get(0)->checks()) {
    if (!passes_check(*check, sizes_, status)) return false;
  }
  return true;
}

bool Planner::measure(const fb::Port& port, std::vector<int64_t>& shape, Status& status) {
  shape.resize(port.shape()->size());
  int64_t bytes = 0;
  return signature_.measure(port, shape.data(), bytes, status);
}

bool Planner::resolve(int tensor, View& view, Status& status) {
  if (tensor < 0) return true;
  int64_t byte_offset = 0;
  if (!buffers_.resolve(tensor, view, byte_offset, status)) return false;
  view.buffer = at(method_.tensors(), tensor)->buffer();
  view.offset = byte_offset / subgraph_.width(view.buffer);
  const fb::Buffer& buffer = *at(method_.buffers(), view.buffer);
  if (buffer.kind() == fb::BufferKind::Weight) view.constant = buffers_.address(view.buffer) + byte_offset;
  view.is_half_panels = subgraph_.holds_half_panels(view.buffer);
  if (view.is_half_panels) view.dtype = DType::kFloat32;
  return true;
}

bool Planner::add_step(const fb::Step& stored, Dispatches& dispatches, Status& status) {
  Step step{stored.kernel()};
  std::vector<View> outputs;
  const bool takes_panels =
      stored.kernel_type() == fb::Kernel::Dense || stored.kernel_type() == fb::Kernel::Conv;
  for (const int tensor : *stored.inputs()) {
    if (!resolve(tensor, step.inputs.emplace_back(), status)) return false;
    if (step.inputs.back().is_half_panels && !(takes_panels && step.inputs.size() == 2))
      return damaged(status, "a step cannot take weights of float16");
  }
  for (const int tensor : *stored.outputs()) {
    if (!resolve(tensor, outputs.emplace_back(), status)) return false;
  }
  for (const int size : *stored.sizes()) step.sizes.push_back(sizes_[size]);
  if (!keeps_contract(stored.kernel_type(), step, outputs, status)) return false;
  if (outputs.empty() || !outputs[0].present() || outputs[0].count() == 0) return true;
  step.output = outputs[0];
  return plan_step(stored.kernel_type(), step, dispatches, status);
}

bool Planner::add_commit(const fb::State& state, CallPlan& plan, Status& status) {
  const int current = state.current()->buffer();
  const int next = state.next()->buffer();
  const int64_t bytes = plan.buffer_bytes[static_cast<size_t>(current)];
  const int64_t dropped = state.update() == fb::StateUpdate::Append ? sizes_[state.dropped()] : 0;
  if (dropped < 0 || dropped > kMaxElements ||
      subgraph_.device_bytes(next, dropped) + bytes > plan.buffer_bytes[static_cast<size_t>(next)])
    return damaged(status, "a state's next value is too small");
  const int64_t count = bytes / subgraph_.device_width(current);
  const cpu::Operand elements{DType{state.current()->dtype()}, 1, {count}, {1}};
  const View source{elements, next, dropped / subgraph_.width(next)};
  if (count == 0) return true;
  plan.dispatches.push_back(plan_move(Move::kCommit, {elements, current}, {&source, 1}));
  plan.dispatches.back().parameters.label = -1;
  return true;
}

bool blame(const fb::Method& method, int step, Status& status) {
  return step >= 0 && step < static_cast<int>(method.steps()->size()) &&
         blame_node(*at(method.steps(), step), status);
}

}  // namespace ferrule::vulkan
