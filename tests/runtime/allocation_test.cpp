#include <set>

#include "ir/ops/selection.h"
#include "support/graphs.h"
#include "support/real_time.h"

namespace ferrule::test {
namespace {

using namespace ir;

/// Most kinds of step, a branch, a size that depends on data, and state.
Program busy_program(Range batch_range, Range length_range) {
  Model model;
  const Size batch = model.dimension("batch", batch_range);
  const Size length = model.dimension("length", length_range);
  const Value x = model.input("x", {batch, 8, length});
  const Value kept = model.input("kept", {1}, DType::kInt64);
  const Value total = model.input("total", {16});

  Conv convolution;
  convolution.windows = {{3, 1, 1, 1, 1}};
  const Value features =
      unary(conv(x, model.noise({16, 8, 3}), model.noise({16}), convolution), UnaryKind::kSilu);
  Resize doubling;
  doubling.kind = ResizeKind::kLinear;
  doubling.resized = {2};
  doubling.extents = {2 * length};
  Pool halving;
  halving.windows = {{2, 2}};
  Recurrent gru;
  gru.cell = CellKind::kGru;
  gru.activations = {{UnaryKind::kSigmoid}, {UnaryKind::kTanh}};
  const Value sequence = transpose(pool(resize(features, {}, {}, doubling), halving)[0], {2, 0, 1});
  const Value heads = transpose(
      recurrent({sequence, model.noise({1, 48, 16}), model.noise({1, 48, 16})}, gru)[0], {2, 1, 0, 3});
  const Value mixed =
      normalize(matmul(attention(heads, heads, heads, {}, 0.25F), model.noise({16, 16})), -1, 1e-5F);
  const Value sum = reduce(ReduceKind::kSum, mixed, {0, 1, 2}, false);
  model.state(total, total + sum);
  model.output(conditional(
      pick(sum, 0, 0) > 0, [&] { return Values{matmul(mixed, move_axis(mixed, 2, 3))}; },
      [&] { return Values{softmax(mixed, 2)}; })[0]);
  model.output(exp(slice(sum, 0, 0, to_sizes(kept, {0, 16})[0])));
  return model.compile();
}

/// How many allocations a call makes. A call that is to fail must.
size_t allocations_in_call(Instance& instance, int64_t batch, int64_t length, int64_t kept,
                           ferrule_code expected = FERRULE_OK) {
  const Tensor x = noise({batch, 8, length}, static_cast<int>(length));
  const Tensor count = integers({kept});
  const ferrule_tensor inputs[] = {view_of(x), view_of(count)};
  ferrule_status status;
  const size_t before = heap_allocations();
  const ferrule_code code = ferrule_instance_run(instance.get(), inputs, 2, nullptr, 0, &status);
  const size_t made = heap_allocations() - before;
  EXPECT_EQ(code, expected) << status.message;
  return made;
}

TEST(Allocation, NoneInACallWhileBoundedShapesChange) {
  const Program program = busy_program({1, 4}, {1, 100});
  for (const size_t threads : {1, 2}) {
    Instance instance(program, {.threads = threads});
    for (const auto& [batch, length] :
         {std::pair(1, 1), {4, 100}, {2, 37}, {2, 37}, {1, 100}, {4, 1}, {3, 64}, {3, 65}}) {
      EXPECT_EQ(allocations_in_call(instance, batch, length, length % 17), 0) << batch << "x" << length;
    }
    EXPECT_EQ(allocations_in_call(instance, 5, 10, 1, FERRULE_INVALID_ARGUMENT), 0);
    EXPECT_EQ(allocations_in_call(instance, 1, 10, 17, FERRULE_INVALID_ARGUMENT), 0);
  }
}

TEST(Allocation, WithoutBoundsOnlyWhenALargerShapeArrives) {
  Instance instance(busy_program({0, kInt64Max}, {0, kInt64Max}));
  EXPECT_GT(allocations_in_call(instance, 2, 50, 16), 0);
  EXPECT_EQ(allocations_in_call(instance, 2, 50, 3), 0);
  EXPECT_GT(allocations_in_call(instance, 3, 200, 16), 0);
  EXPECT_EQ(allocations_in_call(instance, 3, 200, 16), 0);
}

/// Keeps the anchors that score above 0, then the best of those, then the ones that do not overlap.
Program detector_program(Range anchor_range) {
  Model model;
  const Size anchors = model.dimension("anchors", anchor_range);
  Value boxes = model.input("boxes", {anchors, 4});
  const Value scores = model.input("scores", {anchors});
  const Value likely = find_true(scores > 0);
  const Values best = top_k(gather(scores, likely, 0), 0, min(likely.extent(0), 100), false);
  boxes = gather(boxes, gather(likely, best[1], 0), 0);
  const Value chosen =
      suppress({unsqueeze(boxes, {0}), unsqueeze(best[0], {0, 1}), size_scalar(model.builder(), kInt64Max),
                model.builder().scalar(0.3, DType::kFloat32)},
               false);
  model.output(gather(boxes, pick(chosen, 1, 2), 0));
  model.output(iota(model.builder(), chosen.extent(0)));
  return model.compile();
}

TEST(Allocation, NoneInADetectorWhoseInputsAreBounded) {
  for (const int64_t most_anchors : {int64_t{500}, kInt64Max}) {
    Instance instance(detector_program({0, most_anchors}));
    size_t made = 0;
    std::set<int64_t> detections;
    for (const int64_t anchors : {0, 1, 7, 60, 500, 33}) {
      const Tensor boxes = noise({anchors, 4}, 1);
      const Tensor scores = noise({anchors}, 2);
      const ferrule_tensor inputs[] = {view_of(boxes), view_of(scores)};
      const size_t before = heap_allocations();
      ASSERT_EQ(ferrule_instance_run(instance.get(), inputs, 2, nullptr, 0, nullptr), FERRULE_OK);
      made += heap_allocations() - before;
      detections.insert(instance.output(0).shape[0]);
    }
    EXPECT_GE(detections.size(), 4);
    EXPECT_EQ(made > 0, most_anchors == kInt64Max) << made << " allocations";
  }
}

}  // namespace
}  // namespace ferrule::test
