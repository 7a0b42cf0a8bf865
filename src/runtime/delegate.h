#pragma once

#include <cstddef>

#include "backends/cpu/run/kernel.h"
#include "runtime/backend.h"

namespace ferrule {

/// One delegate of an instance, as the step that calls it.
class Delegate {
 public:
  [[nodiscard]] bool init(const DelegateProgram& program, size_t inputs, size_t outputs, size_t threads,
                          const Allocator& allocator, Status& status);

  /// The plan that its function takes is this object.
  cpu::Execute prepare(const cpu::StepSetup& step, Status& status);

  /// Null until init().
  DelegateInstance* backend() const { return backend_.get(); }

  /// Whether its state may have moved on since the last question.
  bool take_has_run() { return std::exchange(has_run_, false); }

 private:
  bool execute(const cpu::StepCall& call);

  std::unique_ptr<DelegateInstance, Release> backend_;
  Array<cpu::Operand> operands_;
  Array<ferrule_tensor> inputs_;
  Array<ferrule_tensor> reported_;
  Array<ferrule_buffer> outputs_;
  bool has_run_ = false;
};

}  // namespace ferrule
