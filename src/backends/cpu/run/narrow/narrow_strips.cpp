// Products of bfloat16 or 8-bit integers: a block of rows is made narrow once, and then meets all the panels.
#include <algorithm>
#include <cstring>

#include "backends/cpu/run/narrow/narrow.h"

namespace ferrule::cpu::narrow {
namespace {

constexpr int64_t kMostBlockColumns = 256;
constexpr int64_t kMostBlockRows = 128 * kStripRows;
constexpr auto kLine = static_cast<int64_t>(kAlignment);

/// One thread's scratch, in bytes: the sums come first.
struct Room {
  int64_t row_bytes;
  int64_t patch = kStripSums * kLaneBytes;
  int64_t scalings, rows, size;

  Room(int64_t depth, bool is_bfloat16, int64_t block_rows)
      : row_bytes(round_up(depth * (is_bfloat16 ? 2 : 1), Patches::kSlack) + Patches::kSlack),
        scalings(patch + round_up(depth * kLaneBytes + Patches::kSlack, kLine)),
        rows(scalings + round_up(block_rows * int64_t{sizeof(RowScaling)}, kLine)),
        size(rows + round_up(block_rows * row_bytes, kLine)) {}
};

bool is_bfloat16(const NarrowPlan& plan) {
  return plan.finish.kind == Sums::kFloats && plan.panels.blocks == 0;
}

class Block {
 public:
  Block(const NarrowPlan& plan, const StepCall& call, std::byte* scratch, int64_t group, Range rows)
      : plan_(plan),
        call_(call),
        scratch_(scratch),
        room_(plan.patches.depth, is_bfloat16(plan), plan.block_rows),
        group_(group),
        rows_(rows),
        scalings_(reinterpret_cast<RowScaling*>(scratch + room_.scalings)),
        finish_(plan.bound_finish(call)),
        strip_{.rows = scratch + room_.rows, .row_bytes = room_.row_bytes, .sums = scratch} {
    finish_.skip(rows.begin, group * plan.group_outputs);
    finish_.sums = scratch;
    if (plan.x_dtype == DType::kFloat32) {
      narrow_floats();
    } else {
      take_codes();
    }
    if (finish_.zeros == nullptr) return;
    for (int64_t i = 0; i < count(); ++i) {
      const auto* codes = reinterpret_cast<const uint8_t*>(strip_.rows + i * strip_.row_bytes);
      const int64_t sum = plan.conversions->sum(codes, plan.patches.depth, plan.strips.takes_signed_rows);
      scalings_[i].sum = static_cast<int32_t>(sum + scalings_[i].excess);
    }
  }

  void multiply(Range columns) const {
    const Panels panels = plan_.bound_panels(call_, group_);
    for (int64_t column = columns.begin; column < columns.end; column += plan_.block_columns) {
      const int64_t width = std::min(plan_.block_columns, columns.end - column);
      Strip strip = strip_;
      strip.panels = panels.from_column(column);
      strip.columns = round_up(width, kPanelWidth);
      strip.lookahead = Lookahead::over_panels(strip.panels.data + strip.columns * panels.steps,
                                               panels.steps * kPanelWidth, panels.steps, count());
      // Many blocks of rows share these weights, which are in the cache already.
      if (plan_.block_rows < plan_.rows && width == plan_.group_outputs) strip.lookahead = {};
      Finish finish = finish_;
      finish.skip(0, column);
      finish.columns = width;
      finish.sums_stride = strip.columns;
      const bool is_direct =
          finish.kind == Sums::kIntegers && size_of(finish.dtype) == 1 && finish.scalings == nullptr;
      strip.to_codes = is_direct ? &finish : nullptr;
      const int64_t height =
          kStripSums / (kStripRows * strip.columns) * kStripRows * (is_direct ? kLaneBytes : 1);
      for (int64_t row = 0; row < count(); row += height) {
        if (row > 0) {
          strip.rows += height * strip.row_bytes;
          strip.lookahead.address = strip.lookahead.at(height, 0);
          finish.skip(height, 0);
          if (finish.scalings != nullptr) finish.scalings += height;
        }
        finish.rows = strip.count = std::min(height, count() - row);
        plan_.strips.multiply(strip);
        if (plan_.x_dtype == DType::kFloat32 && finish.kind == Sums::kIntegers)
          add_outliers(strip, finish.scalings);
        if (!is_direct) plan_.finisher(finish);
      }
    }
  }

 private:
  int64_t count() const { return rows_.end - rows_.begin; }
  std::byte* row_at(int64_t index) const { return scratch_ + room_.rows + index * room_.row_bytes; }

  /// The weights' padding is zero only before a block's zero point is taken from it.
  void clear_padding(int64_t index, int64_t used_bytes) const {
    std::memset(row_at(index) + used_bytes, 0, Patches::kSlack);
  }

  void narrow_floats() {
    const Patches& patches = plan_.patches;
    const bool rounds = is_bfloat16(plan_);
    for (int64_t i = 0, row = rows_.begin; row < rows_.end; ++i, ++row) {
      if (!patches.lie_in_place)
        patches.gather(call_.data[kInput], group_, {row, row + 1}, 0, scratch_ + room_.patch, 0);
      const auto* x = reinterpret_cast<const float*>(
          patches.lie_in_place ? patches.in_place(call_.data[kInput], group_, row) : scratch_ + room_.patch);
      if (rounds) {
        plan_.conversions->round_to_bfloat16(x, patches.depth, reinterpret_cast<uint16_t*>(row_at(i)));
      } else {
        scalings_[i] = plan_.conversions->quantise(x, patches.depth, plan_.strips.takes_signed_rows,
                                                   finish_.kind == Sums::kIntegers,
                                                   reinterpret_cast<uint8_t*>(row_at(i)));
      }
      clear_padding(i, patches.depth * (rounds ? 2 : 1));
    }
    if (!rounds) finish_.scalings = scalings_;
  }

  void add_outliers(const Strip& strip, const RowScaling* scalings) const {
    for (int64_t i = 0; i < strip.count; ++i) {
      if (scalings[i].excess == 0) continue;
      plan_.conversions->add_outlier(scalings[i], strip.panels.data, strip.panels.steps, strip.columns,
                                     static_cast<int32_t*>(strip.sums) + i * strip.columns);
    }
  }

  void take_codes() {
    const Patches& patches = plan_.patches;
    const bool flips = (plan_.x_dtype == DType::kInt8) != plan_.strips.takes_signed_rows;
    const auto scaling_of = [&](int64_t row) {
      RowScaling scaling = plan_.given_scaling(call_, row);
      if (flips) scaling.zero += plan_.strips.takes_signed_rows ? INT8_MIN : -INT8_MIN;
      return scaling;
    };
    finish_.common = scaling_of(0);
    if (plan_.x_scale_stride != 0 || plan_.x_zero_stride != 0 || finish_.zeros != nullptr) {
      for (int64_t i = 0; i < count(); ++i) scalings_[i] = scaling_of(rows_.begin + i);
      finish_.scalings = scalings_;
    }
    if (patches.lie_in_place && !flips && patches.depth % (plan_.panels.has_nibbles ? 8 : 4) == 0) {
      strip_.rows = patches.in_place(call_.data[kInput], group_, rows_.begin);
      strip_.row_bytes = patches.stride;
      return;
    }
    const auto padding = static_cast<uint8_t>(plan_.given_scaling(call_, 0).zero);
    patches.gather(call_.data[kInput], group_, rows_, padding, row_at(0), room_.row_bytes);
    if (flips)
      plan_.conversions->flip_signs(reinterpret_cast<uint8_t*>(row_at(0)), count() * room_.row_bytes);
    for (int64_t i = 0; i < count(); ++i) clear_padding(i, patches.depth);
  }

  const NarrowPlan& plan_;
  const StepCall& call_;
  std::byte* scratch_;
  Room room_;
  int64_t group_;
  Range rows_;
  RowScaling* scalings_;
  Finish finish_;
  Strip strip_;
};

bool multiply_in_strips(const void* opaque, const StepCall& call) {
  const auto& plan = *static_cast<const NarrowPlan*>(opaque);
  plan.for_each_block(call, [&](std::byte* scratch, int64_t group, Range rows, Range columns) {
    Block(plan, call, scratch, group, rows).multiply(columns);
  });
  return true;
}

}  // namespace

Execute prepare_strips(const StepSetup& step, NarrowPlan& plan) {
  const bool rounds = is_bfloat16(plan);
  plan.strips = rounds ? bfloat16_multiplier(step.isa, step.core)
                       : integer_multiplier(step.isa, step.core, plan.panels.blocks > 0);
  const int64_t fitting = step.core.l2_bytes / 4 / (plan.panels.steps * kLaneBytes);
  plan.block_columns =
      std::clamp(fitting / plan.kColumnUnit * plan.kColumnUnit, plan.kColumnUnit, kMostBlockColumns);
  // Weights that stay in L2 leave L1 to the rows. Others are to be read as few times as may be.
  const int64_t room = fitting >= plan.group_outputs ? step.core.l1_bytes / 2 : step.core.l2_bytes;
  const int64_t rows = room / Room(plan.patches.depth, rounds, 0).row_bytes / kStripRows * kStripRows;
  plan.block_rows = std::min(std::clamp(rows, kStripRows, kMostBlockRows), plan.rows);
  plan.thread_bytes = Room(plan.patches.depth, rounds, plan.block_rows).size;
  const int64_t cycles = multiplier_for(step.isa).cycles(plan.rows, plan.panels.steps, plan.group_outputs);
  plan.cut_into_tasks(step.threads, saturating_mul(cycles, plan.groups));
  return multiply_in_strips;
}

int64_t strips_scratch_bytes(const StepSetup& step, Extents extents) {
  const bool rounds = step.as<fb::NarrowConv>().form() == fb::NarrowForm::BFloat16;
  const Room most(extents.depth, rounds, std::min(extents.rows, kMostBlockRows));
  return std::min(most.size, most.rows + std::max(step.core.l2_bytes, kStripRows * most.row_bytes) + kLine);
}

}  // namespace ferrule::cpu::narrow
