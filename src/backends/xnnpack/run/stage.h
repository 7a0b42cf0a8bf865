#pragma once

#include <memory>
#include <span>

#include "backends/cpu/run/movement/strided_copy.h"
#include "backends/xnnpack/run/library.h"
#include "backends/xnnpack/run/shapes.h"

namespace ferrule::xnnpack {

struct StageSetup {
  const Subgraph& subgraph;
  Shapes& shapes;
  /// By tensor: its memory, unless that is XNNPACK's to find. It may be read for kSlackBytes more.
  std::span<std::byte* const> memory;
  pthreadpool_t threads;
  const Allocator& allocator;
};

/// One of a subgraph's stages, ready for one set of shapes.
class Stage {
 public:
  /// Every node must fit its shapes.
  [[nodiscard]] bool build(const StageSetup& setup, int index, Status& status);
  [[nodiscard]] bool run(Status& status) const;
  void clear() { runtime_.reset(); }

 private:
  struct DeleteRuntime {
    void operator()(xnn_runtime_t runtime) const { xnn_delete_runtime(runtime); }
  };

  bool make_runtime(const StageSetup& setup, int index, Status& status);
  void plan_transpose(const StageSetup& setup, const blob::Node& node);

  std::unique_ptr<xnn_runtime, DeleteRuntime> runtime_;
  cpu::StridedCopy transpose_;
  /// Null unless it is a transpose.
  const std::byte* from_ = nullptr;
  std::byte* to_ = nullptr;
};

}  // namespace ferrule::xnnpack
