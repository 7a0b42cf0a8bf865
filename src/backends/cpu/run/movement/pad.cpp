// Pad copies x into the middle of y, and then grows that region axis by axis, with one copy for each border.
#include <algorithm>
#include <new>

#include "backends/cpu/run/movement/strided_copy.h"
#include "base/kinds.h"

namespace ferrule::cpu {
namespace {

/// A copy into y: from y itself, or from the constant. Offsets are in bytes.
struct Border {
  int64_t to;
  int64_t from;
  StridedCopy copy;
};

/// Enough for two axes. A step with more borders plans them as it runs.
constexpr size_t kPlannedBorders = 4;

struct Plan {
  PadKind kind;
  Isa isa;
  size_t threads;
  Operand x;
  Operand y;
  int64_t before[kMaxRank];
  bool has_middle;
  int64_t middle_offset;
  StridedCopy middle;
  size_t border_count;
  Border borders[kPlannedBorders];
};

/// Along one axis: `count` places from `to` on are read from `from` on, in steps of `direction`.
struct Stretch {
  int64_t to;
  int64_t count;
  int64_t from;
  int64_t direction;
};

/// The next stretch past place `edge`, behind which `have` places are written. `outward` is 1 or -1.
/// A reflection or a wrap may read what the last one wrote, so long padding doubles each time.
Stretch next_stretch(PadKind kind, int64_t edge, int64_t outward, int64_t have, int64_t missing) {
  Stretch stretch{0, missing, edge, 0};
  if (kind == PadKind::kWrap) stretch.count = std::min(missing, have);
  if (kind == PadKind::kReflect && have > 1) stretch.count = std::min(missing, have - 1);
  stretch.to = outward > 0 ? edge + 1 : edge - stretch.count;
  if (kind == PadKind::kWrap) {
    stretch.from = stretch.to - outward * have;
    stretch.direction = 1;
  } else if (kind == PadKind::kReflect && have > 1) {
    stretch.from = 2 * edge - stretch.to;
    stretch.direction = -1;
  }
  return stretch;
}

template <class Body>
void for_each_border(const Plan& plan, const Body& body) {
  const Operand& y = plan.y;
  const auto size = static_cast<int64_t>(size_of(y.dtype));
  Border border;
  if (!plan.has_middle) {
    border.to = border.from = 0;
    border.copy.assign(y.extents(), y.strides, nullptr, y.dtype, plan.isa, plan.threads);
    return body(border);
  }
  Operand written = plan.x;
  int64_t corner = plan.middle_offset;
  for (size_t axis = y.rank; axis-- > 0;) {
    const int64_t step = y.strides[axis] * size;
    const int64_t extent = plan.x.shape[axis];
    const int64_t before = plan.before[axis];
    corner -= before * step;
    std::copy_n(y.strides, y.rank, written.strides);
    for (const int64_t outward : {-1, 1}) {
      const int64_t wanted = outward < 0 ? before + extent : y.shape[axis] - before;
      for (int64_t have = extent; have < wanted; have += written.shape[axis]) {
        const int64_t edge = outward < 0 ? wanted - have : before + have - 1;
        const Stretch stretch = next_stretch(plan.kind, edge, outward, have, wanted - have);
        written.shape[axis] = stretch.count;
        written.strides[axis] = y.strides[axis] * stretch.direction;
        border.to = corner + stretch.to * step;
        border.from = corner + stretch.from * step;
        border.copy.assign(written.extents(), y.strides,
                           plan.kind == PadKind::kConstant ? nullptr : written.strides, y.dtype, plan.isa,
                           plan.threads);
        body(border);
      }
    }
    written.shape[axis] = y.shape[axis];
  }
}

bool execute(const void* prepared, const StepCall& call) {
  static constexpr uint64_t kZero = 0;
  const Plan& plan = *static_cast<const Plan*>(prepared);
  const void* constant = call.data[1] != nullptr ? call.data[1] : &kZero;
  auto* y = call.operand<std::byte>(2);
  if (plan.has_middle) plan.middle.run(y + plan.middle_offset, call.data[0], call.pool);
  const auto write = [&](const Border& border) {
    border.copy.run(y + border.to, plan.kind == PadKind::kConstant ? constant : y + border.from, call.pool);
  };
  if (plan.border_count <= kPlannedBorders) {
    std::for_each_n(plan.borders, plan.border_count, write);
  } else {
    for_each_border(plan, write);
  }
  return true;
}

Execute prepare(const StepSetup& step, void* memory, Status& status) {
  const Operand& x = step.inputs[0];
  const Operand& value = step.inputs[1];
  const Operand& y = step.outputs[0];
  const auto kind = static_cast<PadKind>(step.as<fb::Pad>().kind());
  if (kind >= PadKind::kCount) return malformed(status, "unknown kind of Pad");
  if (size_of(y.dtype) == 0 || x.dtype != y.dtype || x.rank != y.rank || step.sizes.size() != y.rank)
    return malformed(status, "Pad takes operands of one rank and type, and a size for each axis");
  if (value.present() && (value.dtype != y.dtype || value.count() != 1))
    return malformed(status, "Pad's value must be one element of its input's type");

  Plan& plan = *new (memory) Plan{kind, step.isa, step.threads, x, y};
  plan.has_middle = x.count() > 0;
  for (size_t axis = 0; axis < y.rank; ++axis) {
    const int64_t before = step.sizes[axis];
    if (before < 0 || before > y.shape[axis] - x.shape[axis]) return malformed(status, "negative padding");
    plan.before[axis] = before;
    plan.middle_offset += before * y.strides[axis] * static_cast<int64_t>(size_of(y.dtype));
  }
  if (plan.has_middle) {
    plan.middle.assign(x.extents(), y.strides, x.strides, y.dtype, step.isa, step.threads);
  } else if (kind != PadKind::kConstant) {
    status.fail(FERRULE_INVALID_ARGUMENT, "an empty tensor (", ShapeText{x.extents()},
                ") can only be padded with a constant");
    return nullptr;
  }
  for_each_border(plan, [&](const Border& border) {
    if (plan.border_count < kPlannedBorders) plan.borders[plan.border_count] = border;
    ++plan.border_count;
  });
  return execute;
}

}  // namespace

extern constexpr Kernel kPadKernel{sizeof(Plan), 2, 1, prepare, nullptr};

}  // namespace ferrule::cpu
