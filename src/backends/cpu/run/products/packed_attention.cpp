// Attention within each sequence of a pack. A piece of the work is one head of one sequence.
#include <algorithm>

#include "backends/cpu/run/products/attention.h"

namespace ferrule::cpu {
namespace attention {
namespace {

/// They come where Attention has its mask.
constexpr size_t kLengths = kMask;

struct PackedPlan {
  /// Its queries and keys are the whole pack's, and its scratch is for the longest sequence.
  AttentionPlan whole;
  int64_t sequences;
  int64_t longest;
};

bool add_up(const PackedPlan& plan, std::span<const int64_t> lengths) {
  int64_t left = plan.whole.queries;
  for (const int64_t length : lengths) {
    if (length < 0 || length > std::min(plan.longest, left)) return false;
    left -= length;
  }
  return left == 0;
}

/// Does the pieces that begin in `share`, where each counts as much as its length.
void attend_share(const PackedPlan& plan, const StepCall& call, std::span<const int64_t> lengths,
                  float* scratch, Range share) {
  AttentionPlan one = plan.whole;
  void* data[kViews] = {};
  int64_t start = 0;
  for (const int64_t length : lengths) {
    // They were checked, but a damaged file may lay the output over them.
    if (length < 0 || length > std::min(plan.longest, plan.whole.queries - start)) return;
    one.queries = one.keys = length;
    for (const View view : {kQ, kK, kV, kY})
      data[view] = call.operand<float>(view) + start * one.strides[view][kRow];
    for (int64_t head = 0; length > 0 && head < one.heads; ++head) {
      const int64_t place = start * one.heads + head * length;
      if (place >= share.end) return;
      if (place >= share.begin) attend(one, {.data = data, .stop = call.stop}, scratch, head, {0, length});
    }
    start += length;
  }
}

bool execute_packed(const void* opaque, const StepCall& call) {
  const auto& plan = *static_cast<const PackedPlan*>(opaque);
  const AttentionPlan& whole = plan.whole;
  const std::span lengths(call.operand<const int64_t>(kLengths), static_cast<size_t>(plan.sequences));
  if (!add_up(plan, lengths))
    return call.status->fail(FERRULE_INVALID_ARGUMENT, "the lengths do not fit the ", whole.queries,
                             " positions");
  parallel_for(call.pool, whole.tasks, [&](int64_t task, size_t thread) {
    float* scratch =
        reinterpret_cast<float*>(call.scratch) + static_cast<int64_t>(thread) * whole.layout.size;
    attend_share(plan, call, lengths, scratch, task_share(task, whole.tasks, whole.heads * whole.queries, 1));
  });
  return true;
}

Execute prepare_packed(const StepSetup& step, void* memory, Status& status) {
  const Operand& lengths = step.inputs[kLengths];
  const Operand& y = step.outputs[0];
  if (lengths.dtype != DType::kInt64 || lengths.rank != 1 || !lengths.is_unit(0) || step.sizes.size() != 1 ||
      step.sizes[0] < 0 || y.shape[kBatch] != 1 || y.shape[kRow] != step.inputs[kK].shape[kRow])
    return malformed(status, "the operands of PackedAttention do not fit each other");
  auto& plan = *static_cast<PackedPlan*>(memory);
  if (!plan_attention(step, *step.as<fb::PackedAttention>().each(), {}, &plan.whole, status)) return nullptr;
  AttentionPlan& whole = plan.whole;
  plan.sequences = lengths.shape[0];
  plan.longest = std::min(step.sizes[0], whole.keys);
  whole.layout = {plan.longest, whole.key_width, whole.value_width};
  AttentionPlan typical = whole;
  typical.queries = typical.keys = whole.keys / std::max<int64_t>(plan.sequences, 1);
  const int64_t pieces = saturating_mul(plan.sequences, whole.heads);
  // Long sequences cost far more than their share, so the tasks are cut finer than usual.
  constexpr size_t kFiner = 4;
  whole.tasks = task_count(step.threads > 1 ? kFiner * step.threads : 1, pieces,
                           saturating_mul(pieces, cycles_of_head(typical)));
  return execute_packed;
}

int64_t packed_scratch(const StepSetup& step) {
  const Operand& k = step.inputs[kK];
  const Operand& v = step.inputs[kV];
  if (k.rank != kAxes || v.rank != kAxes) return 0;
  // The longest length is not known when memory is reserved.
  const bool is_known = step.sizes.size() == 1 && step.sizes[0] > 0;
  const int64_t keys = is_known ? std::min(step.sizes[0], k.shape[kRow]) : k.shape[kRow];
  return saturating_mul(ScratchLayout(keys, k.shape[kColumn], v.shape[kColumn]).size,
                        static_cast<int64_t>(step.threads * sizeof(float)));
}

}  // namespace
}  // namespace attention

extern constexpr Kernel kPackedAttentionKernel{sizeof(attention::PackedPlan), attention::kY, 1,
                                               attention::prepare_packed, attention::packed_scratch};

}  // namespace ferrule::cpu
