#include "backends/vulkan/run/dispatch.h"

#include <algorithm>

#include "format/file.h"

namespace ferrule::vulkan {

View View::of_words(int buffer, int64_t count) { return {{DType::kUInt32, 1, {count}, {1}}, buffer}; }

int64_t count_of(const std::vector<Axis>& axes) {
  int64_t count = 1;
  for (const Axis& axis : axes) count = saturating_mul(count, axis.extent);
  return count;
}

Dispatch::Dispatch(Variant shader, const View& output, std::span<const View> inputs)
    : variant(shader), operands{output} {
  std::ranges::copy(inputs, operands.begin() + 1);
}

Axis Dispatch::axis(size_t index, int64_t extent) const {
  Axis made{extent};
  for (size_t slot = 0; slot < kOperandSlots; ++slot)
    made.strides[slot] = index < operands[slot].rank ? operands[slot].strides[index] : 0;
  return made;
}

std::vector<Axis> Dispatch::axes(size_t count) const {
  std::vector<Axis> all;
  for (size_t index = 0; index < count; ++index) all.push_back(axis(index, operands[0].shape[index]));
  return all;
}

int Dispatch::add_axes(const std::vector<Axis>& all) {
  std::vector<Axis> joined;
  for (const Axis& inner : all) {
    if (inner.extent == 1) continue;
    const auto continues = [&](int64_t outer, int64_t stride) {
      return outer == saturating_mul(stride, inner.extent);
    };
    if (!joined.empty() && std::ranges::equal(joined.back().strides, inner.strides, continues)) {
      joined.back() = {saturating_mul(joined.back().extent, inner.extent), inner.strides};
    } else {
      joined.push_back(inner);
    }
  }
  if (axis_count_ + joined.size() > std::size(parameters.axes)) {
    overflows_ = true;
    return 0;
  }
  for (const Axis& each : joined) {
    int32_t* stored = parameters.axes[axis_count_++];
    for (const int64_t stride : each.strides) *stored++ = word(stride);
    *stored = word(each.extent);
  }
  return static_cast<int>(joined.size());
}

void Dispatch::spread_over(std::vector<Axis> all) {
  std::ranges::stable_sort(all, std::greater(), [](const Axis& each) { return std::abs(each.strides[0]); });
  parameters.rank = add_axes(all);
  set_threads(count_of(all));
}

void Dispatch::set_threads(int64_t count) { set_groups(count, ceil_div(count, kThreadsPerGroup)); }

void Dispatch::set_groups(int64_t count, int64_t group_count) {
  parameters.count = word(count);
  groups = word(group_count);
}

int32_t Dispatch::word(int64_t value) {
  // Shaders add a few of these together.
  constexpr int64_t kMost = int64_t{1} << 30;
  overflows_ = overflows_ || value > kMost || value < -kMost;
  return static_cast<int32_t>(value);
}

bool plan_step(fb::Kernel kernel, const Step& step, Dispatches& dispatches, Status& status) {
  const auto add = [&](Dispatch dispatch) {
    dispatches.push_back(std::move(dispatch));
    return true;
  };
  using enum fb::Kernel;
  // clang-format off
  switch (kernel) {
    case Copy: return add(plan_move(Move::kCopy, step.output, step.inputs));
    case Select: return add(plan_move(Move::kSelect, step.output, step.inputs));
    case Iota: return add(plan_move(Move::kIota, step.output, step.inputs));
    case WriteSizes: return add(plan_sizes(step));
    case PackPanels: return add(plan_packing(step));
    case Gather: return add(plan_gather(step));
    case Pad: return add(plan_pad(step));
    case Resize: return plan_resize(step, dispatches, status);
    case Unary: return add(plan_typed(Family::kUnary, step.as<fb::Unary>().function()->kind(), step));
    case Binary: return add(plan_typed(Family::kBinary, step.as<fb::Binary>().kind(), step));
    case Compare: return add(plan_typed(Family::kCompare, step.as<fb::Compare>().kind(), step));
    case Cast: return add(plan_typed(Family::kCast, 0, step));
    case Chain: return add(plan_chain(step));
    case Dense: return add(plan_dense(step));
    case MatMul: return add(plan_matmul(step));
    case Conv: return add(plan_conv(step));
    case Pool: return add(plan_pool(step));
    case Attention: return add(plan_attention(step));
    case Reduce: return std::ranges::all_of(plan_reduce(step), add);
    case ArgReduce: return add(plan_arg_reduce(step));
    case Softmax: return add(plan_softmax(step));
    case Norm: return add(plan_norm(step));
    default: return damaged(status, "a step has no shader");
  }
  // clang-format on
}

}  // namespace ferrule::vulkan
