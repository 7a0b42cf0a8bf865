#include "runtime/delegate.h"

namespace ferrule {

bool Delegate::init(const DelegateProgram& program, size_t inputs, size_t outputs, size_t threads,
                    const Allocator& allocator, Status& status) {
  if (!operands_.allocate(allocator, inputs, status) || !inputs_.allocate(allocator, inputs, status) ||
      !reported_.allocate(allocator, outputs, status) || !outputs_.allocate(allocator, outputs, status)) {
    return false;
  }
  backend_ = program.create_instance(threads, status);
  return backend_ != nullptr;
}

cpu::Execute Delegate::prepare(const cpu::StepSetup& step, Status& status) {
  for (const auto operands : {step.inputs, step.outputs}) {
    for (const cpu::Operand& operand : operands) {
      if (!operand.present() || !operand.is_dense())
        return cpu::malformed(status, "a delegate takes dense tensors");
    }
  }
  for (size_t i = 0; i < inputs_.size(); ++i) {
    operands_[i] = step.inputs[i];
    inputs_[i] = {nullptr, static_cast<ferrule_dtype>(operands_[i].dtype), operands_[i].rank,
                  operands_[i].shape, nullptr};
  }
  if (!backend_->prepare(inputs_, reported_, status)) return nullptr;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const cpu::Operand& planned = step.outputs[i];
    const std::span<const int64_t> shape(reported_[i].shape, reported_[i].rank);
    if (reported_[i].dtype != static_cast<ferrule_dtype>(planned.dtype) || !planned.has_shape(shape)) {
      status.fail(FERRULE_BACKEND_FAULT, "the backend's output ", i, " has shape ", ShapeText{shape},
                  ", where the plan expects ", planned.dtype, " ", ShapeText{planned.extents()});
      return nullptr;
    }
    outputs_[i].bytes = static_cast<size_t>(planned.count()) * size_of(planned.dtype);
  }
  return [](const void* self, const cpu::StepCall& call) {
    return static_cast<Delegate*>(const_cast<void*>(self))->execute(call);
  };
}

bool Delegate::execute(const cpu::StepCall& call) {
  for (size_t i = 0; i < inputs_.size(); ++i) inputs_[i].data = call.data[i];
  for (size_t i = 0; i < outputs_.size(); ++i) outputs_[i].data = call.data[inputs_.size() + i];
  const bool succeeded = backend_->execute(inputs_, outputs_, *call.status);
  has_run_ = has_run_ || succeeded || call.status->code() != FERRULE_INVALID_ARGUMENT;
  return succeeded;
}

}  // namespace ferrule
