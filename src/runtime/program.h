#pragma once

#include <atomic>
#include <cstddef>
#include <span>

#include "backends/cpu/run/isa.h"
#include "base/memory.h"
#include "format/file.h"
#include "platform/platform.h"
#include "runtime/backend.h"
#include "runtime/derived_weights.h"
#include "runtime/widened_weights.h"

/// A loaded file. Nothing in it changes after load().
struct ferrule_program {
 public:
  explicit ferrule_program(const ferrule::Allocator& allocator)
      : allocator_(allocator), instance_allocator_(allocator) {}
  ferrule_program(const ferrule_program&) = delete;
  ferrule_program& operator=(const ferrule_program&) = delete;
  ~ferrule_program();

  /// For a file: open this, then load its bytes.
  ferrule::platform::Mapping& mapping() { return mapping_; }
  /// The options' limits are settled.
  [[nodiscard]] bool load(std::span<const std::byte> bytes, const ferrule_load_options& options,
                          ferrule::Status& status);

  const ferrule::Allocator& allocator() const { return allocator_; }
  /// For all that is made from the program.
  const ferrule::Allocator& instance_allocator() const { return instance_allocator_; }
  ferrule_paging paging() const { return paging_; }
  uint64_t most_loop_trips() const { return most_loop_trips_; }
  uint64_t most_memory() const { return most_memory_; }
  void touch_weights() const;
  std::span<const std::byte> bytes() const { return bytes_; }
  const ferrule::File& file() const { return file_; }
  const ferrule::DerivedWeights& derived_weights() const { return derived_; }
  ferrule::cpu::Isa isa() const { return isa_; }
  const ferrule::cpu::Core& core() const { return core_; }

  size_t method_count() const { return file_.metadata->methods()->size(); }
  const ferrule::fb::Method& method(size_t index) const {
    return *file_.metadata->methods()->Get(static_cast<uint32_t>(index));
  }
  [[nodiscard]] bool check_method(size_t index, ferrule::Status& status) const;
  /// Null, with the reason, if there is none or this runtime cannot run it.
  const ferrule::fb::Method* packed_form(size_t method, ferrule::Status& status) const;
  /// Null, with the reason, if its backend is missing.
  const ferrule::DelegateProgram* delegate(size_t method, size_t index, ferrule::Status& status) const;

 private:
  struct LoadedDelegate {
    const ferrule_backend* backend;
    std::unique_ptr<ferrule::DelegateProgram, ferrule::Release> program;
  };

  bool lock(ferrule::Status& status);
  bool widen_weights(ferrule::Status& status);
  bool check_limits(const ferrule_limits& limits, ferrule::Status& status) const;
  bool check_kernels(ferrule::Status& status) const;
  bool load_delegates(const ferrule_load_options& options, ferrule::Status& status);
  size_t delegates_before(size_t method) const;

  ferrule::Allocator allocator_;
  ferrule::Allocator instance_allocator_;
  ferrule_paging paging_ = FERRULE_TOUCH_PAGES;
  uint64_t most_loop_trips_ = 0;
  uint64_t most_memory_ = 0;
  mutable std::atomic<bool> is_touched_{false};
  ferrule::platform::Mapping mapping_;
  ferrule::Bytes aligned_copy_;
  std::span<const std::byte> bytes_;
  ferrule::File file_;
  ferrule::WidenedWeights widened_;
  ferrule::DerivedWeights derived_;
  ferrule::cpu::Isa isa_{};
  ferrule::cpu::Core core_;
  ferrule::Array<LoadedDelegate> delegates_;
};
