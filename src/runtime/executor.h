#pragma once

#include <cstddef>
#include <cstdint>

#include "platform/stop.h"
#include "runtime/buffers.h"
#include "runtime/delegate.h"
#include "runtime/paging.h"
#include "runtime/program.h"

namespace ferrule {

/// Prepares and executes the segments of one method.
class Executor {
 public:
  Executor(SizeTable& sizes, Buffers& buffers) : sizes_(sizes), buffers_(buffers) {}

  [[nodiscard]] bool init(const ferrule_program& program, const fb::Method& method,
                          const ferrule_instance_options& options, ThreadPool* pool, Status& status);

  /// Asks for the room that every step needs at its bounds. False if some step has none.
  bool want_bounds();
  void touch_plans() { touch_for_writing(plans_); }

  /// Prepares the first segment, and makes the room that has been asked for. Nothing in the arena is kept.
  [[nodiscard]] bool prepare_first(Status& status) { return prepare(0, Buffers::kNothingAlive, status); }
  /// Runs all segments, once the inputs are in place.
  [[nodiscard]] bool run(Status& status) { return run_from(0, &stop_, status); }
  /// Runs the steps that change state in place. If it fails, it has changed none.
  [[nodiscard]] bool commit(Status& status) { return run_from(method_->commit(), nullptr, status); }
  /// The time that follows run().
  int end_time() const;

  void observe(ferrule_step_observer observer, void* context) {
    observer_ = observer;
    observer_context_ = context;
  }

  bool is_observed() const { return observer_ != nullptr; }

  Stop& stop() { return stop_; }

  std::span<Delegate> delegates() const { return delegates_; }

 private:
  /// Some tens of microseconds, so that a small model pays nothing for being cancellable.
  static constexpr uint32_t kWorkBetweenPolls = 1 << 18;
  /// A step with less cannot take long, whatever it computes.
  static constexpr uint32_t kWorkOfLongStep = 1 << 16;
  /// What a step or a segment costs beside its elements.
  static constexpr uint32_t kLeastWork = 256;

  struct Step {
    cpu::Execute execute;
    void* plan;
    void** data;
    /// The elements of its operands, up to kWorkBetweenPolls.
    uint32_t work;
  };

  /// What an entry of `data_` points to. A buffer of -1 is an absent operand.
  struct Slot {
    int buffer;
    int64_t byte_offset;
  };

  struct Segment {
    SizeTable::Mask dimensions;
    /// 0 if it is not prepared.
    uint64_t prepared_at;
    uint64_t generation;
    /// Of its steps, likewise.
    uint32_t work;
    size_t first_step, end_step;
    size_t first_slot, end_slot;
    /// Into `port_slots_`.
    size_t first_port_slot, end_port_slot;
  };

  bool allocate(const Allocator& allocator, Status& status);
  void index_segments();
  void index_operand(int tensor, Segment& segment);
  bool start_delegates(const ferrule_program& program, ferrule_instance_options options, Status& status);

  /// Without `stop` it cannot be cancelled.
  bool run_from(int first_segment, Stop* stop, Status& status);
  bool count_trip(uint64_t& trips, const Segment& segment, Status& status) const;
  bool goes_on_after(uint32_t work, Stop* stop, Status& status);
  bool prepare(size_t segment, int time, Status& status);
  bool prepare_step(size_t index, Status& status);
  bool check_repeats(fb::Kernel type, const cpu::StepSetup& step, Status& status) const;
  cpu::StepSetup setup(const fb::Step& step) const;
  void point_operands(Segment& segment);

  bool execute(const Segment& segment, Stop* stop, Status& status);
  bool execute_watched(const Segment& segment, Stop* stop, cpu::StepCall& call);
  bool execute_observed(size_t step, const cpu::StepCall& call);
  bool blame(size_t step, Status& status) const;
  bool bind_dimensions(const fb::Segment& segment, Status& status);
  bool read_scalar(int tensor, int time, void* value, Status& status);

  SizeTable& sizes_;
  Buffers& buffers_;
  const fb::Method* method_ = nullptr;
  const ferrule_program* program_ = nullptr;
  ThreadPool* pool_ = nullptr;
  ferrule_step_observer observer_ = nullptr;
  void* observer_context_ = nullptr;
  Stop stop_;
  uint32_t work_since_poll_ = 0;

  Array<Step> steps_;
  Array<Segment> segments_;
  Array<Delegate> delegates_;
  Bytes plans_;
  /// The operands of all steps, in order.
  Array<void*> data_;
  Array<Slot> slots_;
  /// The slots that point into inputs, outputs and state, which move from call to call.
  Array<size_t> port_slots_;
  /// Room for one step's operands, and for its sizes or a segment's new dimensions.
  Array<cpu::Operand> operands_;
  Array<int64_t> values_;
};

}  // namespace ferrule
