#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "base/memory.h"
#include "ferrule/block_adapter.h"
#include "runtime/adapter/sample_queue.h"

/// Gathers the host's samples until they make a call, and queues what the call returns. The queue starts with
/// as much silence as the latency.
struct ferrule_block_adapter {
 public:
  using Options = ferrule_block_adapter_options;
  using Status = ferrule::Status;

  explicit ferrule_block_adapter(const ferrule::Allocator& allocator) : allocator_(allocator) {}

  [[nodiscard]] bool init(const ferrule_program& program, const Options& options, Status& status);

  [[nodiscard]] bool process(const float* const* input, float* const* output, size_t samples, Status& status);
  [[nodiscard]] bool set_input(size_t index, const ferrule_tensor& value, Status& status);
  [[nodiscard]] bool reset(Status& status);

  const ferrule::Allocator& allocator() const { return allocator_; }
  const ferrule_block_adapter_info& info() const { return info_; }
  ferrule_instance* instance() const { return instance_.get(); }

 private:
  struct Input {
    const char* name;
    int64_t shape[FERRULE_MAX_RANK];
    ferrule::Array<std::byte> value;
  };

  /// How far the model's output falls behind its input, and how far it gets ahead.
  struct Pace {
    int64_t lag = 0;
    int64_t lead = 0;
    /// Output comes each time that the input reaches `arrival` plus a multiple of `period`.
    int64_t arrival = 1;
    int64_t period = 1;
  };

  struct DestroyInstance {
    void operator()(ferrule_instance* instance) const { ferrule_instance_destroy(instance); }
  };

  bool choose_frame(const ferrule_port& port, const Options& options, Status& status);
  bool init_audio_input(const ferrule_port& port, const Options& options, Status& status);
  bool init_other_input(size_t index, const ferrule_port& port, const Options& options, Status& status);
  bool init_output(const ferrule_port& port, const Options& options, Status& status);
  bool find_output_axis(const ferrule_port& port, const ferrule_tensor& output, Status& status);
  bool measure_pace(Pace& pace, Status& status);

  bool has_output() const { return output_ != FERRULE_NO_AUDIO_OUTPUT; }
  float* gathered(size_t channel) const { return &gathered_[channel * (context_ + longest_call_)]; }
  bool exchange(const float* const* input, float* const* output, size_t samples, Status& status);
  bool call_on_gathered(Status& status);
  bool run_model(size_t samples, Status& status);
  bool read_output(ferrule_tensor& output, Status& status);
  bool queue_output(size_t samples, Status& status);

  /// Calls a function of runtime.h, and takes over its failure.
  template <class Function, class... Arguments>
  static bool relay(Status& status, Function function, Arguments... arguments) {
    ferrule_status inner;
    return function(arguments..., &inner) == FERRULE_OK ||
           status.fail(inner.code, std::string_view(inner.message));
  }

  ferrule::Allocator allocator_;
  std::unique_ptr<ferrule_instance, DestroyInstance> instance_;
  std::atomic<bool> in_use_{false};
  ferrule_block_adapter_info info_{};
  ferrule_call_listener listener_ = nullptr;
  void* listener_context_ = nullptr;

  ferrule::Array<Input> inputs_;
  ferrule::Array<ferrule_tensor> tensors_;
  size_t input_ = 0;
  int input_axis_ = 0;
  int64_t input_strides_[FERRULE_MAX_RANK] = {};
  size_t context_ = 0;
  size_t longest_call_ = 0;
  /// What the latency needs each block's size to be a multiple of.
  size_t granule_ = 1;
  /// For each channel: the context, then `waiting_` new samples.
  ferrule::Array<float> gathered_;
  size_t waiting_ = 0;

  size_t output_ = 0;
  const char* output_name_ = "";
  int output_axis_ = 0;
  bool is_streamed_ = false;
  ferrule::SampleQueue queue_;
};
