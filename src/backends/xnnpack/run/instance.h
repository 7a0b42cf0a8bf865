#pragma once

#include <memory>
#include <optional>

#include "backends/xnnpack/run/stage.h"
#include "runtime/backend.h"

namespace ferrule::xnnpack {

/// Inputs and outputs go through memory of its own: XNNPACK reads past their ends, and takes a new address
/// only by setting up every node again. A call with NaN or infinity, or with shapes that XNNPACK would get
/// wrong, goes to the subgraph's CPU form.
class SubgraphInstance final : public DelegateInstance {
 public:
  SubgraphInstance(const Allocator& allocator, const Subgraph& subgraph)
      : allocator_(allocator), subgraph_(subgraph) {}

  [[nodiscard]] bool init(const ferrule_instance_options& options, Status& status);
  const Allocator& allocator() const { return allocator_; }

  bool prepare(std::span<const ferrule_tensor> inputs, std::span<ferrule_tensor> outputs,
               Status& status) override;
  bool execute(std::span<const ferrule_tensor> inputs, std::span<const ferrule_buffer> outputs,
               Status& status) override;
  void release() override { destroy(this); }

 private:
  struct DestroyInstance {
    void operator()(ferrule_instance* instance) const { ferrule_instance_destroy(instance); }
  };

  bool has_sizes_of(std::span<const ferrule_tensor> outputs) const;
  bool place_tensors(Status& status);
  bool build_stages(Status& status);
  bool run_cpu_form(std::span<const ferrule_tensor> inputs, std::span<const ferrule_buffer> outputs,
                    Status& status);
  size_t bytes_of(int tensor) const {
    return static_cast<size_t>(shapes_.of(tensor).count()) * sizeof(float);
  }
  std::byte* memory_of(int tensor) const { return memory_[static_cast<size_t>(tensor)]; }

  Allocator allocator_;
  const Subgraph& subgraph_;
  Shapes shapes_;
  /// For the shapes that are bound, unless preparing for them failed.
  std::optional<Verdict> verdict_;
  Threads threads_;
  Bytes arena_;
  Array<std::byte*> memory_;
  Array<Stage> stages_;

  ferrule_instance_options cpu_options_{};
  /// Made by the first call that needs it.
  std::unique_ptr<ferrule_instance, DestroyInstance> cpu_form_;
  Array<ferrule_tensor> cpu_inputs_;
};

}  // namespace ferrule::xnnpack
