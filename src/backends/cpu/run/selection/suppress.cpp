// Non-maximum suppression. A class's candidates wait in a heap, since the first few often fill its quota.
#include <algorithm>
#include <new>

#include "backends/cpu/run/kernel.h"
#include "backends/cpu/run/selection/ranking.h"

namespace ferrule::cpu {
namespace {

enum Slot : size_t { kBoxes, kScores, kMost, kOverlap, kLeastScore, kChosen, kCount };

struct Plan {
  bool centred_boxes;
  int64_t batches;
  int64_t classes;
  int64_t boxes;
  int64_t capacity;
  int64_t box_strides[3];
  int64_t score_strides[3];
};

struct Box {
  float low[2];
  float high[2];
  float area;
};

Box read_box(const float* numbers, int64_t stride, bool centred) {
  Box box{};
  for (int axis = 0; axis < 2; ++axis) {
    const float first = numbers[axis * stride];
    const float second = numbers[(axis + 2) * stride];
    box.low[axis] = centred ? first - second / 2 : std::min(first, second);
    box.high[axis] = centred ? first + second / 2 : std::max(first, second);
  }
  box.area = (box.high[0] - box.low[0]) * (box.high[1] - box.low[1]);
  return box;
}

bool overlap_exceeds(const Box& a, const Box& b, float threshold) {
  const float height = std::min(a.high[0], b.high[0]) - std::max(a.low[0], b.low[0]);
  const float width = std::min(a.high[1], b.high[1]) - std::max(a.low[1], b.low[1]);
  if (height <= 0 || width <= 0) return false;
  const float shared = height * width;
  return shared / (a.area + b.area - shared) > threshold;
}

/// Returns how many there are.
int64_t find_candidates(const Plan& plan, const float* scores, const float* least, Ranked* candidates) {
  int64_t count = 0;
  for (int64_t box = 0; box < plan.boxes; ++box) {
    const float score = scores[box * plan.score_strides[2]];
    if (least == nullptr || score > *least) candidates[count++] = {~sort_key(score), box};
  }
  return count;
}

bool execute(const void* prepared, const StepCall& call) {
  const Plan& plan = *static_cast<const Plan*>(prepared);
  const int64_t most = plan.boxes > 0 ? *call.operand<const int64_t>(kMost) : 0;
  const float overlap = *call.operand<const float>(kOverlap);
  if (__builtin_isnan(overlap) != 0 || overlap < 0 || overlap > 1)
    return call.status->fail(FERRULE_INVALID_ARGUMENT, "the threshold of overlap must be between 0 and 1");
  auto* heap = reinterpret_cast<Ranked*>(call.scratch);
  auto* kept = reinterpret_cast<Box*>(heap + plan.boxes);
  const auto is_worse = [](const Ranked& a, const Ranked& b) { return b < a; };

  int64_t total = 0;
  for (int64_t row = 0; most > 0 && row < plan.batches * plan.classes; ++row) {
    const int64_t batch = row / plan.classes;
    const int64_t label = row % plan.classes;
    const float* boxes = call.operand<const float>(kBoxes) + batch * plan.box_strides[0];
    const float* scores =
        call.operand<const float>(kScores) + batch * plan.score_strides[0] + label * plan.score_strides[1];
    int64_t waiting = find_candidates(plan, scores, call.operand<const float>(kLeastScore), heap);
    std::make_heap(heap, heap + waiting, is_worse);
    for (int64_t count = 0; waiting > 0 && count < most; --waiting) {
      const int64_t place = heap[0].place;
      std::pop_heap(heap, heap + waiting, is_worse);
      const Box box = read_box(boxes + place * plan.box_strides[1], plan.box_strides[2], plan.centred_boxes);
      if (std::any_of(kept, kept + count,
                      [&](const Box& other) { return overlap_exceeds(box, other, overlap); }))
        continue;
      if (total == plan.capacity)
        return call.status->fail(FERRULE_INVALID_ARGUMENT, "more than ", plan.capacity, " boxes are chosen");
      kept[count++] = box;
      int64_t* chosen = call.operand<int64_t>(kChosen) + 3 * total++;
      chosen[0] = batch;
      chosen[1] = label;
      chosen[2] = place;
    }
  }
  *call.operand<int64_t>(kCount) = total;
  return true;
}

bool is_scalar(const Operand& operand, DType dtype) { return operand.dtype == dtype && operand.rank == 0; }

Execute prepare(const StepSetup& step, void* plan, Status& status) {
  const Operand& boxes = step.inputs[kBoxes];
  const Operand& scores = step.inputs[kScores];
  const Operand& least = step.inputs[kLeastScore];
  const Operand& chosen = step.outputs[0];
  if (boxes.dtype != DType::kFloat32 || scores.dtype != DType::kFloat32 || scores.rank != 3 ||
      !boxes.has_shape({scores.shape[0], scores.shape[2], 4}))
    return malformed(status, "Suppress takes float32 boxes and their scores");
  if (!is_scalar(step.inputs[kMost], DType::kInt64) || !is_scalar(step.inputs[kOverlap], DType::kFloat32) ||
      (least.present() && !is_scalar(least, DType::kFloat32)))
    return malformed(status, "Suppress takes its limits as scalars");
  if (chosen.dtype != DType::kInt64 || !chosen.has_shape({chosen.shape[0], 3}) || !chosen.is_dense() ||
      !is_scalar(step.outputs[1], DType::kInt64))
    return malformed(status, "Suppress gives dense rows of three int64, and a count");
  new (plan) Plan{step.as<fb::Suppress>().centred_boxes(),
                  scores.shape[0],
                  scores.shape[1],
                  scores.shape[2],
                  chosen.shape[0],
                  {boxes.strides[0], boxes.strides[1], boxes.strides[2]},
                  {scores.strides[0], scores.strides[1], scores.strides[2]}};
  return execute;
}

int64_t scratch(const StepSetup& step) {
  return saturating_mul(step.inputs[kScores].shape[2], sizeof(Ranked) + sizeof(Box));
}

}  // namespace

extern constexpr Kernel kSuppressKernel{sizeof(Plan), 5, 2, prepare, scratch};

}  // namespace ferrule::cpu
