// What a CPU kernel is. format/kernels.fbs says what each one computes.
//
// A kernel holds no state, never allocates, and touches no byte outside its operands and its scratch.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "backends/cpu/run/isa.h"
#include "base/checked.h"
#include "base/dtype.h"
#include "base/status.h"
#include "format/kernels_generated.h"
#include "platform/stop.h"
#include "platform/thread_pool.h"

namespace ferrule::cpu {

/// A view without its address. The runtime has checked that it lies inside its buffer, and that its extents'
/// product is at most kMaxElements. The stride of an axis of extent 1 is 0, and so is each of an empty view.
struct Operand {
  DType dtype = DType::kNone;
  size_t rank = 0;
  int64_t shape[kMaxRank] = {};
  int64_t strides[kMaxRank] = {};

  bool present() const { return dtype != DType::kNone; }
  std::span<const int64_t> extents() const { return {shape, rank}; }
  int64_t count() const;
  bool is_unit(size_t axis) const { return shape[axis] <= 1 || strides[axis] == 1 || count() == 0; }
  bool is_dense() const;
  bool has_shape(std::span<const int64_t> extents) const;
  bool has_shape(std::initializer_list<int64_t> extents) const {
    return has_shape({extents.begin(), extents.size()});
  }
};

/// Weights that a load has worked out for a step: see Derivation.
struct Derived {
  const void* data = nullptr;
  int64_t bytes = 0;
  uint32_t variant = 0;
};

/// A step, as prepare sees it. Its attributes and the operands' ranks, types and number come from a file, so
/// prepare must check all that execute relies on. Only `attributes` outlives the call.
struct StepSetup {
  const void* attributes = nullptr;
  std::span<const Operand> inputs;
  std::span<const Operand> outputs;
  std::span<const int64_t> sizes;
  Isa isa = Isa::kBaseline;
  size_t threads = 1;
  Core core = {};
  Derived derived = {};

  template <class Table>
  const Table& as() const {
    return *static_cast<const Table*>(attributes);
  }
};

/// A step, as execute sees it.
struct StepCall {
  /// The first element of each input, then of each output, aligned to its type. Null for an absent operand.
  void* const* data = nullptr;
  /// Aligned to kAlignment, with no contents kept between steps.
  std::byte* scratch = nullptr;
  /// Null on one thread.
  ThreadPool* pool = nullptr;
  Status* status = nullptr;
  /// Null for a step that is short, or that must finish.
  Stop* stop = nullptr;

  /// A kernel whose work can far exceed its operands' size asks this between blocks, from any thread. Once it
  /// is true, the kernel may return true with its outputs unfinished.
  bool is_cancelled() const { return stop != nullptr && stop->poll(); }

  template <class T>
  T* operand(size_t index) const {
    return static_cast<T*>(data[index]);
  }
};

/// Fails only on bad data, such as an index out of range.
using Execute = bool (*)(const void* plan, const StepCall& call);

/// Another form of one of a step's weights, with which it runs faster.
struct Derivation {
  size_t input = 0;
  /// The kernel's own word for which form it is.
  uint32_t variant = 0;
  /// 0 for none.
  int64_t bytes = 0;
  void (*derive)(const StepSetup& step, uint32_t variant, const void* weights, void* derived) = nullptr;
  /// With the input, the variant and the bytes, all that the result depends on.
  uint64_t form = 0;
};

struct Kernel {
  /// The size of the trivially destructible struct that prepare leaves for execute, aligned to at most 16.
  size_t plan_bytes;
  /// How many operands a step has, absent ones included; kVaries leaves the check to prepare.
  int input_count;
  int output_count;
  /// Fills the plan and picks the function that runs it. Null on failure.
  Execute (*prepare)(const StepSetup& step, void* plan, Status& status);
  /// Null if it needs none. To reserve memory it is also called, with no prepare before it, on each extent's
  /// upper bound with strides and sizes all 0. So it reads only attributes, ranks, types, extents, isa, core
  /// and threads, trusts none of them to be valid, saturates, and never shrinks when an extent grows.
  int64_t (*scratch_bytes)(const StepSetup& step);
  /// Null if it derives none. It is called at load, as the above is.
  Derivation (*derivation)(const StepSetup& step) = nullptr;
};

inline constexpr int kVaries = -1;

/// Null if this build has no such kernel.
const Kernel* find_kernel(fb::Kernel type);

/// Checks the number of operands, then prepares. A step whose outputs are all empty or absent does nothing,
/// and its kernel never sees it.
Execute prepare_step(const Kernel& kernel, const StepSetup& step, void* plan, Status& status);

/// The scratch of a step, or of any step with extents up to these.
int64_t scratch_bytes(const Kernel& kernel, const StepSetup& step);

/// For prepare to return when a step breaks its contract, which only a damaged file does.
Execute malformed(Status& status, const char* what);

/// How many tasks to cut a step into, at most `pieces`, given about how many cycles it takes on one core.
/// 1 where waking other threads would cost more than it saves.
int64_t task_count(size_t threads, int64_t pieces, int64_t cycles);

/// Where task `task` of `tasks` begins among `pieces` pieces.
inline int64_t task_begin(int64_t task, int64_t tasks, int64_t pieces) { return pieces * task / tasks; }

}  // namespace ferrule::cpu
