#include "backends/xnnpack/run/instance.h"

#include <algorithm>
#include <cstring>

#include "base/checked.h"

namespace ferrule::xnnpack {
namespace {

/// Copies floats, perhaps onto themselves, and tells whether all are finite.
bool copy_finite(void* to, const void* from, size_t bytes) {
  using Lanes = uint32_t __attribute__((vector_size(16)));
  constexpr uint32_t kExponent = 0x7F80'0000;
  constexpr uint32_t kExponentStep = 0x0080'0000;
  // Only an exponent of all ones carries into the sign bit.
  Lanes carries{};
  const auto copy = [&](size_t offset, size_t count) {
    Lanes lanes{};
    std::memcpy(&lanes, static_cast<const std::byte*>(from) + offset, count);
    std::memcpy(static_cast<std::byte*>(to) + offset, &lanes, count);
    carries |= (lanes & kExponent) + kExponentStep;
  };
  size_t offset = 0;
#pragma GCC unroll 4
  for (; offset + sizeof(Lanes) <= bytes; offset += sizeof(Lanes)) copy(offset, sizeof(Lanes));
  for (; offset < bytes; offset += sizeof(float)) copy(offset, sizeof(float));
  return (carries[0] | carries[1] | carries[2] | carries[3]) >> 31 == 0;
}

}  // namespace

bool SubgraphInstance::init(const ferrule_instance_options& options, Status& status) {
  cpu_options_ = {
      .struct_size = sizeof(options), .pool = options.pool, .keep_denormals = options.keep_denormals};
  const blob::Subgraph& stored = subgraph_.stored();
  return start_library(status) && threads_.start(options, status) &&
         shapes_.init(subgraph_, allocator_, status) &&
         memory_.allocate(allocator_, subgraph_.tensor_count(), status) &&
         stages_.allocate(allocator_, subgraph_.stages().size(), status) &&
         cpu_inputs_.allocate(allocator_, size_t{stored.input_count()} + stored.cpu_form_weights()->size(),
                              status);
}

bool SubgraphInstance::prepare(std::span<const ferrule_tensor> inputs, std::span<ferrule_tensor> outputs,
                               Status& status) {
  const blob::Subgraph& stored = subgraph_.stored();
  if (inputs.size() != stored.input_count() || outputs.size() != stored.outputs()->size())
    return damaged(status, "an XNNPACK subgraph has the wrong number of inputs or outputs");
  const bool is_built = verdict_ && shapes_.are_bound_to(inputs);
  Verdict verdict = is_built ? *verdict_ : shapes_.bind(inputs);
  verdict_.reset();
  if (verdict == Verdict::kDamaged || !has_sizes_of(outputs))
    return damaged(status, "the shapes in an XNNPACK subgraph do not fit together");
  // XNNPACK always flushes denormals.
  if (cpu_options_.keep_denormals != 0) verdict = Verdict::kNeedsCpu;
  if (!is_built) {
    for (Stage& stage : stages_) stage.clear();
    if (verdict == Verdict::kFits && !(place_tensors(status) && build_stages(status))) return false;
  }
  verdict_ = verdict;
  return true;
}

bool SubgraphInstance::has_sizes_of(std::span<const ferrule_tensor> outputs) const {
  for (uint32_t i = 0; i < outputs.size(); ++i) {
    int64_t count = 1;
    for (const int64_t extent : std::span(outputs[i].shape, outputs[i].rank))
      count = saturating_mul(count, extent);
    if (outputs[i].dtype != FERRULE_FLOAT32 ||
        count != shapes_.of(subgraph_.stored().outputs()->Get(i)).count())
      return false;
  }
  return true;
}

bool SubgraphInstance::place_tensors(Status& status) {
  const auto room_for = [this](int tensor) {
    const Subgraph::Home& home = subgraph_.home(tensor);
    return home.is_kept && home.owner == tensor
               ? round_up(static_cast<int64_t>(bytes_of(tensor)) + kSlackBytes, kAlignment)
               : 0;
  };
  const auto count = static_cast<int>(memory_.size());
  int64_t total = 0;
  for (int tensor = 0; tensor < count; ++tensor) total = saturating_add(total, room_for(tensor));
  if (static_cast<uint64_t>(total) > arena_.size() &&
      !arena_.allocate(allocator_, static_cast<uint64_t>(total), status))
    return false;

  std::byte* next = arena_.data();
  for (int tensor = 0; tensor < count; ++tensor) {
    // Nothing writes to a constant: no node has one as its output.
    memory_[static_cast<size_t>(tensor)] =
        room_for(tensor) > 0 ? next : const_cast<std::byte*>(subgraph_.constant(tensor));
    next += room_for(tensor);
  }
  for (int tensor = 0; tensor < count; ++tensor) {
    if (const int owner = subgraph_.home(tensor).owner; owner >= 0)
      memory_[static_cast<size_t>(tensor)] = memory_of(owner);
  }
  return true;
}

bool SubgraphInstance::build_stages(Status& status) {
  const StageSetup setup{subgraph_, shapes_, memory_, threads_.get(), allocator_};
  for (size_t i = 0; i < stages_.size(); ++i) {
    if (!stages_[i].build(setup, static_cast<int>(i), status)) return false;
  }
  return true;
}

bool SubgraphInstance::execute(std::span<const ferrule_tensor> inputs,
                               std::span<const ferrule_buffer> outputs, Status& status) {
  const auto on_the_cpu = [&] { return run_cpu_form(inputs, outputs, status); };
  if (verdict_ != Verdict::kFits) return on_the_cpu();
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (!copy_finite(memory_of(i), inputs[static_cast<size_t>(i)].data, bytes_of(i))) return on_the_cpu();
  }
  for (const Stage& stage : stages_) {
    if (!stage.run(status)) return false;
  }
  // A node of XNNPACK may turn NaN into an infinity, but only the next one can make that finite.
  for (const blob::Node* node : *subgraph_.stored().nodes()) {
    if (!node->is_watched()) continue;
    std::byte* watched = memory_of(node->output());
    if (!copy_finite(watched, watched, bytes_of(node->output()))) return on_the_cpu();
  }
  for (uint32_t i = 0; i < outputs.size(); ++i) {
    if (!copy_finite(outputs[i].data, memory_of(subgraph_.stored().outputs()->Get(i)), outputs[i].bytes))
      return on_the_cpu();
  }
  return true;
}

bool SubgraphInstance::run_cpu_form(std::span<const ferrule_tensor> inputs,
                                    std::span<const ferrule_buffer> outputs, Status& status) {
  ferrule_status inner;
  if (cpu_form_ == nullptr) {
    ferrule_instance* instance = nullptr;
    if (ferrule_instance_create(subgraph_.cpu_form(), &cpu_options_, &instance, &inner) != FERRULE_OK)
      return relay(inner, status);
    cpu_form_.reset(instance);
  }
  ferrule_tensor* next = std::ranges::copy(inputs, cpu_inputs_.begin()).out;
  for (const int weight : *subgraph_.stored().cpu_form_weights())
    *next++ = {subgraph_.constant(weight), FERRULE_FLOAT32, shapes_.of(weight).rank,
               shapes_.of(weight).values.data(), nullptr};
  return ferrule_instance_run(cpu_form_.get(), cpu_inputs_.data(), cpu_inputs_.size(), outputs.data(),
                              outputs.size(), &inner) == FERRULE_OK ||
         relay(inner, status);
}

}  // namespace ferrule::xnnpack
