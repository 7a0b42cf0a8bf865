// The run half of a backend. compile/backend.h has the compile half.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "base/memory.h"
#include "base/status.h"

namespace ferrule {

/// Each part frees itself, with whatever allocator made it.
struct Release {
  template <class T>
  void operator()(T* part) const {
    part->release();
  }
};

/// A subgraph's part of one Instance. Tensors are dense, and no pointer to one may be kept past the call.
class DelegateInstance {
 public:
  /// Called before the first execute, and when shapes may have changed. The inputs have no data. It reports
  /// each output's type and shape, which must stay valid until the next call on this object.
  virtual bool prepare(std::span<const ferrule_tensor> inputs, std::span<ferrule_tensor> outputs,
                       Status& status) = 0;
  /// A failure with FERRULE_INVALID_ARGUMENT promises that the state is as it was.
  virtual bool execute(std::span<const ferrule_tensor> inputs, std::span<const ferrule_buffer> outputs,
                       Status& status) = 0;

  /// State is numbered as in the subgraph. A value that is set has the right type and shape, but any strides.
  virtual bool get_state(size_t slot, ferrule_tensor& value, Status& status) = 0;
  virtual bool set_state(size_t slot, const ferrule_tensor& value, Status& status) = 0;
  virtual bool reset(Status& status) = 0;

  virtual void release() = 0;

 protected:
  ~DelegateInstance() = default;
};

/// A subgraph's part of a Program, which threads share.
class DelegateProgram {
 public:
  /// Null on failure.
  virtual std::unique_ptr<DelegateInstance, Release> create_instance(size_t threads,
                                                                     Status& status) const = 0;
  virtual void release() = 0;

 protected:
  ~DelegateProgram() = default;
};

}  // namespace ferrule

/// A backend is known to a load only if ferrule_load_options lists it.
struct ferrule_backend {
  virtual const char* name() const = 0;
  /// `blob` is aligned to kAlignment, outlives the result, and may be damaged. Null on failure.
  virtual std::unique_ptr<ferrule::DelegateProgram, ferrule::Release> load(
      std::span<const std::byte> blob, const ferrule::Allocator& allocator,
      ferrule::Status& status) const = 0;

 protected:
  ~ferrule_backend() = default;
};
