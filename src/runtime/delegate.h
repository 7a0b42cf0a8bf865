#pragma once

#include <cstddef>

#include "backends/cpu/run/kernel.h"
#include "format/file.h"
#include "runtime/backend.h"

namespace ferrule {

/// One delegate of an instance, as the step that calls it, and perhaps a second that fetches its late
/// outputs.
class Delegate {
 public:
  [[nodiscard]] bool init(const DelegateProgram& program, const fb::DelegateInfo& info, const fb::Step& step,
                          const ferrule_instance_options& options, const Allocator& allocator,
                          Status& status);

  /// The plan that its function takes is this object.
  cpu::Execute prepare(const fb::Step& stored, const cpu::StepSetup& step, Status& status);

  /// Null until init().
  DelegateInstance* backend() const { return backend_.get(); }

  /// Whether its state may have moved on since the last question.
  bool take_has_run() { return std::exchange(has_run_, false); }

 private:
  cpu::Execute prepare_call(const cpu::StepSetup& step, Status& status);
  bool plan_outputs(std::span<const cpu::Operand> outputs, Status& status);
  bool is_as_planned(size_t index, const ferrule_tensor& output, Status& status) const;
  bool execute(const cpu::StepCall& call);
  bool write_extents(int64_t* extents, Status& status);
  bool fetch(const cpu::StepCall& call);

  std::unique_ptr<DelegateInstance, Release> backend_;
  const fb::Step* calling_step_ = nullptr;
  bool has_late_outputs_ = false;
  Array<cpu::Operand> given_;
  Array<cpu::Operand> planned_;
  Array<ferrule_tensor> inputs_;
  Array<ferrule_tensor> reported_;
  Array<ferrule_buffer> outputs_;
  bool has_run_ = false;
};

}  // namespace ferrule
