#pragma once

#include <atomic>
#include <span>

#include "runtime/exclusive.h"
#include "runtime/executor.h"
#include "runtime/signature.h"
#include "runtime/state.h"

struct ferrule_thread_pool : ferrule::ThreadPool {
  using ThreadPool::ThreadPool;
};

namespace ferrule {

/// One method of a program, ready to run. runtime.h says what each function promises.
/// The name Instance is taken, by the wrapper in runtime.hpp.
class InstanceCore {
 public:
  explicit InstanceCore(const Allocator& allocator) : allocator_(allocator) {}

  /// With a `fallback_reason`, it runs the method's fallback.
  [[nodiscard]] bool init(const ferrule_program& program, const ferrule_instance_options& options,
                          const Status* fallback_reason, Status& status);
  const Allocator& allocator() const { return allocator_; }

  bool run(std::span<const ferrule_tensor> inputs, std::span<const ferrule_buffer> buffers, Status& status);
  bool cancel() { return executor_.stop().request(); }
  bool prepare(std::span<const ferrule_tensor> inputs, Status& status);
  bool output(size_t index, ferrule_tensor& output, Status& status);

  bool get_state(size_t index, ferrule_tensor& value, Status& status);
  bool set_state(size_t index, const ferrule_tensor& value, Status& status);
  bool reset(Status& status);
  bool save_state(std::span<std::byte> room, size_t& bytes, Status& status);
  bool restore_state(std::span<const std::byte> saved, Status& status);
  size_t max_saved_bytes() const;

  const char* fallback_reason() const { return fallback_reason_.data(); }
  bool is_real_time() const { return is_real_time_ && !executor_.is_observed(); }

  bool observe(ferrule_step_observer observer, void* context, Status& status);
  size_t arena_bytes() const { return static_cast<size_t>(buffers_.arena_bytes()); }

 private:
  /// An output, or a state's next value.
  struct Result {
    int64_t shape[kMaxRank];
    int64_t bytes;
    const void* data;
  };

  struct State {
    const fb::State* stored;
    /// Null if a delegate holds it.
    StateSlot* slot;
    Result next;
    /// A call failed after its delegate had moved on.
    bool is_lost;
    /// For one that a delegate holds: whether it has had a value since it was reset.
    bool has_value;

    bool is_reset() const { return slot != nullptr ? slot->is_reset() : !has_value; }
  };

  /// The objects that a call must have to itself.
  struct Hold {
    Exclusive instance, arena, state;
  };

  enum class Outputs : uint8_t { kNone, kShapes, kValues };

  bool borrow_or_make(const ferrule_program& program, const ferrule_instance_options& options,
                      Status& status);
  bool reserve_bounds(Status& status);
  /// Callers make room for an output on the word of its shape, before the call has checked it.
  bool check_outputs(bool only_fixed, Status& status);
  bool take(Hold& hold, bool with_arena, Status& status);
  void touch_pages();
  int bytes_of(const fb::Port& port) const { return at(method_->buffers(), port.buffer())->bytes(); }

  bool begin_call(std::span<const ferrule_tensor> inputs, Status& status);
  bool place_inputs(std::span<const ferrule_tensor> inputs, Status& status);
  bool place_outputs(std::span<const ferrule_tensor> inputs, std::span<const ferrule_buffer> buffers,
                     Status& status);
  bool measure_outputs(std::span<const ferrule_buffer> buffers, Status& status);
  void deliver_outputs(std::span<const ferrule_buffer> buffers);
  bool measure_result(const fb::Port& port, Result& result, Status& status);

  bool init_states(Status& status);
  bool find_state(size_t index, State*& state, Status& status);
  bool bind_states(Status& status);
  bool slides(const State& state) const;
  static bool refuse_if_lost(const State& state, Status& status);
  DelegateInstance& holder_of(const State& state) const;
  bool fill_if_reset(State& state, Status& status);
  bool place_state(State& state, Status& status);
  bool place_states(Status& status);
  bool collect_state(State& state, Status& status);
  bool collect_states(Status& status);
  /// Takes on the next values after a call that succeeded, or notes what a failed one has lost.
  void settle_states(bool succeeded);
  /// Leaves the value's shape and size in `state.next`, for write_state().
  bool check_state(State& state, const ferrule_tensor& value, Status& status);
  bool write_state(State& state, const ferrule_tensor& value, Status& status);

  /// Of a state that is not reset. Its size is left in `state.next`.
  bool view_state(State& state, ferrule_tensor& value, int64_t* strides, Status& status);
  bool reset_delegates(Status& status);
  int64_t most_bytes_of(const State& state) const;
  /// Checks the next record of a saved state, and leaves its value, or null data, in `state.next`.
  bool read_record(State& state, std::span<const std::byte>& rest, Status& status);

  Allocator allocator_;
  const ferrule_program* program_ = nullptr;
  size_t method_index_ = 0;
  const fb::Method* method_ = nullptr;
  Array<char> fallback_reason_;
  uint32_t float_mode_ = 0;
  bool is_real_time_ = false;
  Owned<ferrule_thread_pool> own_pool_;
  Owned<ferrule_arena> own_arena_;
  Owned<ferrule_state> own_state_;
  ferrule_thread_pool* pool_ = nullptr;
  ferrule_arena* arena_ = nullptr;
  ferrule_state* state_ = nullptr;

  SizeTable sizes_;
  Signature signature_{sizes_};
  Buffers buffers_;
  Executor executor_{sizes_, buffers_};
  Array<int64_t> input_bytes_;
  Array<Result> outputs_;
  Array<State> states_;
  Outputs known_ = Outputs::kNone;
  std::atomic<bool> in_use_{false};
};

}  // namespace ferrule

struct ferrule_instance : ferrule::InstanceCore {
  using InstanceCore::InstanceCore;
};
