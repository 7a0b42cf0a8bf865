#include "runtime/delegate.h"

#include <algorithm>

namespace ferrule {
namespace {

ferrule_tensor without_data(const cpu::Operand& operand) {
  return {nullptr, static_cast<ferrule_dtype>(operand.dtype), operand.rank, operand.shape, nullptr};
}

Delegate& delegate_of(const void* plan) { return *static_cast<Delegate*>(const_cast<void*>(plan)); }

}  // namespace

bool Delegate::init(const DelegateProgram& program, const fb::DelegateInfo& info, const fb::Step& step,
                    const ferrule_instance_options& options, const Allocator& allocator, Status& status) {
  calling_step_ = &step;
  has_late_outputs_ = info.late_outputs() > 0;
  const size_t inputs = step.inputs()->size();
  const size_t outputs = has_late_outputs_ ? info.late_outputs() : step.outputs()->size();
  if (!given_.allocate(allocator, inputs, status) || !inputs_.allocate(allocator, inputs, status) ||
      !planned_.allocate(allocator, outputs, status) || !reported_.allocate(allocator, outputs, status) ||
      !outputs_.allocate(allocator, outputs, status)) {
    return false;
  }
  backend_ = program.create_instance(options, status);
  return backend_ != nullptr;
}

cpu::Execute Delegate::prepare(const fb::Step& stored, const cpu::StepSetup& step, Status& status) {
  for (const auto operands : {step.inputs, step.outputs}) {
    for (const cpu::Operand& operand : operands) {
      if (!operand.present() || !operand.is_dense())
        return cpu::malformed(status, "a delegate takes dense tensors");
    }
  }
  if (&stored == calling_step_) return prepare_call(step, status);
  if (!has_late_outputs_ || !step.inputs.empty()) return cpu::malformed(status, "a delegate has two steps");
  if (!plan_outputs(step.outputs, status)) return nullptr;
  return [](const void* plan, const cpu::StepCall& call) { return delegate_of(plan).fetch(call); };
}

cpu::Execute Delegate::prepare_call(const cpu::StepSetup& step, Status& status) {
  for (size_t i = 0; i < inputs_.size(); ++i) inputs_[i] = without_data(given_[i] = step.inputs[i]);
  if (has_late_outputs_) {
    if (step.outputs.size() != 1 || step.outputs[0].dtype != DType::kInt64 ||
        !step.outputs[0].has_shape({static_cast<int64_t>(planned_.size()), static_cast<int64_t>(kMaxRank)}))
      return cpu::malformed(status, "a delegate has no room for its outputs' extents");
    if (!backend_->prepare(inputs_, {}, status)) return nullptr;
  } else {
    if (!plan_outputs(step.outputs, status) || !backend_->prepare(inputs_, reported_, status)) return nullptr;
    for (size_t i = 0; i < planned_.size(); ++i) {
      if (!is_as_planned(i, reported_[i], status)) return nullptr;
    }
  }
  return [](const void* plan, const cpu::StepCall& call) { return delegate_of(plan).execute(call); };
}

bool Delegate::plan_outputs(std::span<const cpu::Operand> outputs, Status& status) {
  if (outputs.size() != planned_.size()) return damaged(status, "a delegate has the wrong number of outputs");
  for (size_t i = 0; i < outputs.size(); ++i) {
    reported_[i] = without_data(planned_[i] = outputs[i]);
    outputs_[i].bytes = static_cast<size_t>(outputs[i].count()) * size_of(outputs[i].dtype);
  }
  return true;
}

bool Delegate::is_as_planned(size_t index, const ferrule_tensor& output, Status& status) const {
  const cpu::Operand& planned = planned_[index];
  const std::span<const int64_t> shape(output.shape, output.rank);
  return (output.dtype == static_cast<ferrule_dtype>(planned.dtype) && planned.has_shape(shape)) ||
         status.fail(FERRULE_BACKEND_FAULT, "the backend's output ", index, " has shape ", ShapeText{shape},
                     ", where the plan expects ", planned.dtype, " ", ShapeText{planned.extents()});
}

bool Delegate::execute(const cpu::StepCall& call) {
  const std::span outputs(outputs_.data(), has_late_outputs_ ? 0 : outputs_.size());
  for (size_t i = 0; i < inputs_.size(); ++i) inputs_[i].data = call.data[i];
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i].data = call.data[inputs_.size() + i];
  const bool succeeded = backend_->execute(inputs_, outputs, *call.status);
  has_run_ = has_run_ || succeeded || call.status->code() != FERRULE_INVALID_ARGUMENT;
  return succeeded &&
         (!has_late_outputs_ || write_extents(call.operand<int64_t>(inputs_.size()), *call.status));
}

bool Delegate::write_extents(int64_t* extents, Status& status) {
  for (size_t i = 0; i < planned_.size(); ++i) {
    ferrule_tensor output{};
    if (!backend_->kept_output(i, output, status)) return false;
    for (size_t axis = 0; axis < kMaxRank; ++axis) *extents++ = axis < output.rank ? output.shape[axis] : 0;
  }
  return true;
}

bool Delegate::fetch(const cpu::StepCall& call) {
  for (size_t i = 0; i < planned_.size(); ++i) {
    ferrule_tensor output{};
    if (!backend_->kept_output(i, output, *call.status) || !is_as_planned(i, output, *call.status))
      return false;
    std::copy_n(static_cast<const std::byte*>(output.data), outputs_[i].bytes, call.operand<std::byte>(i));
  }
  return true;
}

}  // namespace ferrule
