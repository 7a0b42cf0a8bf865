// The C++ face of block_adapter.h.
#pragma once

#include <cstddef>
#include <memory>

#include "ferrule/block_adapter.h"
#include "ferrule/runtime.hpp"

namespace ferrule {

/// Only the constructor throws: the rest is for a real-time thread, and throwing allocates.
class BlockAdapter {
 public:
  /// `options.struct_size` need not be set.
  explicit BlockAdapter(const Program& program, ferrule_block_adapter_options options = {})
      : adapter_(nullptr, Deleter{program}) {
    options.struct_size = sizeof(options);
    ferrule_block_adapter* adapter = nullptr;
    detail::call(ferrule_block_adapter_create, program.get(), &options, &adapter);
    adapter_.reset(adapter);
  }

  [[nodiscard]] bool process(const float* const* input, float* const* output, size_t samples,
                             ferrule_status* status = nullptr) noexcept {
    return ferrule_block_adapter_process(get(), input, output, samples, status) == FERRULE_OK;
  }

  [[nodiscard]] bool set_input(size_t index, const ferrule_tensor& value,
                               ferrule_status* status = nullptr) noexcept {
    return ferrule_block_adapter_set_input(get(), index, &value, status) == FERRULE_OK;
  }

  [[nodiscard]] bool reset(ferrule_status* status = nullptr) noexcept {
    return ferrule_block_adapter_reset(get(), status) == FERRULE_OK;
  }

  /// An output of the model's last call. It fails before the first.
  [[nodiscard]] bool output(size_t index, ferrule_tensor& value, ferrule_status* status = nullptr) noexcept {
    return ferrule_instance_output(instance(), index, &value, status) == FERRULE_OK;
  }

  ferrule_block_adapter_info info() const noexcept { return ferrule_block_adapter_describe(adapter_.get()); }
  size_t latency() const noexcept { return info().latency; }
  bool is_real_time() const noexcept {
    return ferrule_instance_is_real_time(ferrule_block_adapter_instance(adapter_.get())) != 0;
  }

  ferrule_instance* instance() noexcept { return ferrule_block_adapter_instance(get()); }
  ferrule_block_adapter* get() noexcept { return adapter_.get(); }

 private:
  struct Deleter {
    Program program;
    void operator()(ferrule_block_adapter* adapter) const { ferrule_block_adapter_destroy(adapter); }
  };

  std::unique_ptr<ferrule_block_adapter, Deleter> adapter_;
};

}  // namespace ferrule
