// The run half of a backend. compile/backend.h has the compile half, and docs/backends.md explains both.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "base/memory.h"
#include "base/status.h"
#include "ferrule/runtime.h"

namespace ferrule {

/// Each part frees itself, with whatever allocator made it.
struct Release {
  template <class T>
  void operator()(T* part) const {
    part->release();
  }
};

/// A subgraph's part of one Instance. Tensors are dense, and aligned to their type only. No byte outside one
/// may be touched, and no pointer to one kept past the call.
class DelegateInstance {
 public:
  /// Called before the first execute, and when shapes may have changed. The inputs have no data. `outputs`
  /// hold the types and shapes that the plan expects. A backend that works them out itself puts its own
  /// there, which must stay valid until the next call on this object, and the runtime compares them.
  virtual bool prepare(std::span<const ferrule_tensor> inputs, std::span<ferrule_tensor> outputs,
                       Status& status) = 0;
  /// A failure with FERRULE_INVALID_ARGUMENT promises that the state is as it was.
  virtual bool execute(std::span<const ferrule_tensor> inputs, std::span<const ferrule_buffer> outputs,
                       Status& status) = 0;
  /// Only for a backend that takes whole graphs. Where only running tells the outputs' sizes, the two
  /// functions above get no outputs, and this one gives those of the last execute.
  virtual bool kept_output(size_t /*index*/, ferrule_tensor& /*output*/, Status& status) {
    return status.fail(FERRULE_BACKEND_FAULT, "the backend keeps no outputs");
  }

  /// State is numbered as in the subgraph. A value that is read is dense, and valid until the next call on
  /// this object. One that is set has the right type and shape, but any strides and alignment.
  virtual bool get_state(size_t /*slot*/, ferrule_tensor& /*value*/, Status& status) {
    return lacks_state(status);
  }
  virtual bool set_state(size_t /*slot*/, const ferrule_tensor& /*value*/, Status& status) {
    return lacks_state(status);
  }
  virtual bool reset(Status& /*status*/) { return true; }

  virtual void release() = 0;

 protected:
  ~DelegateInstance() = default;

 private:
  static bool lacks_state(Status& status) {
    return status.fail(FERRULE_BACKEND_FAULT, "the backend holds no state");
  }
};

/// A subgraph's part of a Program, which threads share.
class DelegateProgram {
 public:
  /// Null on failure. `options` are the caller's, whose strings last only for this call, with `threads` at
  /// least 1. Their `should_stop` is never null, and tells during execute whether the call has been
  /// cancelled.
  virtual std::unique_ptr<DelegateInstance, Release> create_instance(const ferrule_instance_options& options,
                                                                     Status& status) const = 0;
  virtual void release() = 0;

 protected:
  ~DelegateProgram() = default;
};

}  // namespace ferrule

/// A backend is known to a load only if ferrule_load_options lists it.
struct ferrule_backend {
  virtual const char* name() const = 0;
  /// Whether it can start on this machine at all. If not, the message says what to install.
  virtual bool probe(ferrule::Status& /*status*/) const { return true; }
  /// `blob` is aligned to kAlignment, outlives the result, and may be damaged. Null on failure. A program may
  /// be loaded only to be saved or inspected, so devices and other costly things wait for the first instance.
  virtual std::unique_ptr<ferrule::DelegateProgram, ferrule::Release> load(
      std::span<const std::byte> blob, const ferrule::Allocator& allocator,
      ferrule::Status& status) const = 0;

 protected:
  ~ferrule_backend() = default;
};
