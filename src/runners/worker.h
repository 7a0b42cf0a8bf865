#pragma once

#include "runners/arrays.h"
#include "runners/method.h"

namespace ferrule::runners {

/// What one call at a time needs: instances of a runner's methods, which share an arena, a state and threads.
class Worker {
 public:
  Worker(const Program& program, const InstanceOptions& options);

  /// Each is made on its first use.
  Instance& instance(const Method& method, bool packed = false);

  /// One call on `inputs` as they are, from the sequence's state or else a reset one.
  Outputs call(const Method& method, std::span<const ferrule_tensor> inputs, Sequence* sequence);

  /// For the thread that holds the worker, and kept so that a call need not allocate them.
  std::vector<ferrule_tensor> tensors;
  InputBlock block;

 private:
  /// Works out the outputs' shapes, so that a call can write straight into them. Those last until the inputs'
  /// change.
  void measure(const Method& method, Instance& chosen, std::span<const ferrule_tensor> inputs);
  bool has_measured(const Method& method, std::span<const ferrule_tensor> inputs) const;
  Outputs run_into_outputs(const Method& method, Instance& chosen, std::span<const ferrule_tensor> inputs);

  Program program_;
  InstanceOptions options_;
  std::vector<std::optional<Instance>> instances_;
  std::vector<ferrule_buffer> buffers_;
  const Method* measured_ = nullptr;
  /// Shape after shape, with -1 for an extent that depends on data.
  std::vector<int64_t> input_extents_;
  std::vector<int64_t> output_extents_;
  /// The version of a sequence that the state now equals, or 0.
  uint64_t held_version_ = 0;
};

}  // namespace ferrule::runners
