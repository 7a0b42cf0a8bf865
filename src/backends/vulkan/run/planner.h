#pragma once

#include <vector>

#include "backends/vulkan/run/dispatch.h"
#include "backends/vulkan/run/subgraph.h"
#include "runtime/buffers.h"
#include "runtime/signature.h"

namespace ferrule::vulkan {

/// What a call does with inputs of certain shapes. It depends on no device.
struct CallPlan {
  Dispatches dispatches;
  /// By buffer of the method, for all but the weights: its bytes on a device.
  std::vector<int64_t> buffer_bytes;
  std::vector<std::vector<int64_t>> output_shapes;
};

/// Evaluates a subgraph's sizes, checks its steps under them, and turns the steps into dispatches.
class Planner {
 public:
  Planner(const Subgraph& subgraph, const Allocator& allocator)
      : subgraph_(subgraph), method_(subgraph.method()), allocator_(allocator), unused_arena_(allocator) {}

  bool init(Status& status);
  bool plan(std::span<const ferrule_tensor> inputs, CallPlan& plan, Status& status);

  bool resolve(int tensor, View& view, Status& status);
  /// The shape of a port that fills its buffer.
  bool measure(const fb::Port& port, std::vector<int64_t>& shape, Status& status);

 private:
  bool passes_checks(Status& status);
  bool add_step(const fb::Step& stored, Dispatches& dispatches, Status& status);
  bool add_commit(const fb::State& state, CallPlan& plan, Status& status);

  const Subgraph& subgraph_;
  const fb::Method& method_;
  Allocator allocator_;
  SizeTable sizes_;
  Signature signature_{sizes_};
  /// Only to resolve views: it never grows.
  ferrule_arena unused_arena_;
  Buffers buffers_;
};

/// Puts the source model's node before the message. Always false.
bool blame(const fb::Method& method, int step, Status& status);

}  // namespace ferrule::vulkan
