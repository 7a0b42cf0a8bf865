// Convolution as a matrix product whose rows are read in place, a run for each tap.
#include <algorithm>

#include "backends/cpu/run/products/conv.h"

namespace ferrule::cpu {
namespace {

/// A region with more runs than this takes several passes.
constexpr size_t kMostRuns = 64;

/// Some output channels of one group, or all those of several.
struct Block {
  const float* x;
  const float* panels;
  int64_t columns;
  const float* next_panels;
  Sink sink;
  int64_t groups = 1;
};

void multiply_pass(const ConvPlan& plan, const Block& block, const Region& region, std::span<const Run> runs,
                   bool first, bool last) {
  const int64_t panel_rows = plan.taps * plan.group_inputs;
  Product product{.a_stride = region.line().strides.x,
                  .rows = region.line().count,
                  .panels = block.panels,
                  .panel_stride = panel_rows * kPanelWidth,
                  .columns = block.columns,
                  .runs = runs,
                  .depth = runs.empty() ? 0 : runs[0].depth * static_cast<int64_t>(runs.size())};
  // The region that has every tap is mostly by far the largest.
  const bool looks_ahead = plan.looks_ahead && product.depth == panel_rows;
  product.lookahead = looks_ahead ? Lookahead::over_panels(block.next_panels, product.panel_stride,
                                                           panel_rows, region.position_count())
                                  : Lookahead{};
  region.for_each_line([&](const Offsets& at) {
    product.a = block.x + at.x;
    product.sink = region.sink_of_line(block.sink, at);
    product.sink.restrict_to_pass(first, last);
    product.panels = block.panels;
    plan.multiplier->multiply(product);
    for (int64_t group = 1; group < block.groups; ++group) {
      product.a += plan.group_inputs;
      product.panels += ceil_div(block.columns, kPanelWidth) * product.panel_stride;
      product.sink.skip_columns(block.columns);
      plan.multiplier->multiply(product);
    }
    product.lookahead.address += static_cast<uintptr_t>(product.rows) * product.lookahead.bytes_per_row;
  });
}

void convolve_region(const ConvPlan& plan, const Block& block, const Region& region) {
  // Neighbouring taps make one run if they are neighbours both in x and in the panels.
  Region::Taps taps[kWindowAxes] = {region.taps[0], region.taps[1], region.taps[2]};
  int64_t depth = plan.group_inputs;
  for (size_t i = kWindowAxes; i-- > 0;) {
    if (taps[i].count < 2 || taps[i].x_stride != depth || taps[i].weight_stride != depth * kPanelWidth)
      continue;
    depth *= taps[i].count;
    taps[i].count = 1;
  }

  Run runs[kMostRuns];
  size_t count = 0;
  bool first = true;
  for (int64_t d = 0; d < taps[0].count; ++d) {
    for (int64_t h = 0; h < taps[1].count; ++h) {
      const int64_t x = d * taps[0].x_stride + h * taps[1].x_stride;
      const int64_t weight = region.first_weight + d * taps[0].weight_stride + h * taps[1].weight_stride;
      for (int64_t w = 0; w < taps[2].count; ++w) {
        if (count == kMostRuns) {
          multiply_pass(plan, block, region, runs, first, false);
          count = 0;
          first = false;
        }
        runs[count++] = {x + w * taps[2].x_stride, weight + w * taps[2].weight_stride, depth};
      }
    }
  }
  multiply_pass(plan, block, region, {runs, count}, first, true);
}

/// A pass for each tap, which is a convolution with a window of one.
void convolve_tap_by_tap(const ConvPlan& plan, const Block& block, const Band& band) {
  ConvGeometry shifted = plan.geometry;
  for (int64_t tap = 0; tap < plan.taps; ++tap) {
    int64_t rest = tap;
    for (size_t i = kPositionAxes; i-- > 0;) {
      const ConvAxis& axis = plan.geometry.axes[i];
      shifted.axes[i].size = 1;
      shifted.axes[i].padding = axis.padding - rest % axis.size * axis.dilation;
      rest /= axis.size;
    }
    const Run run{0, tap * plan.group_inputs * kPanelWidth, plan.group_inputs};
    const bool first = tap == 0;
    const bool last = tap == plan.taps - 1;
    for_each_region(shifted, band, [&](const Region& region) {
      const bool is_reached = region.taps[0].count > 0;
      if (is_reached || first || last)
        multiply_pass(plan, block, region, {&run, is_reached ? 1U : 0U}, first, last);
    });
  }
}

}  // namespace

bool convolve_with_panels(const void* opaque, const StepCall& call) {
  const auto& plan = *static_cast<const ConvPlan*>(opaque);
  const int64_t panel_stride = plan.taps * plan.group_inputs * kPanelWidth;
  const int64_t group_panels = ceil_div(plan.group_outputs, kPanelWidth);
  const int64_t unit = plan.multiplier->tile_columns;
  // Channels are shared out as if each group had a whole number of tiles.
  const int64_t group_width = (plan.group_outputs + unit - 1) & -unit;
  // Small groups take less time than finding the regions does, so they share one walk.
  const bool joins_groups = plan.channel_shares == 1 && plan.block_columns >= group_width &&
                            plan.groups * group_panels * panel_stride <= plan.block_floats;
  // A long window has a region for each position at the edges.
  const bool is_long = plan.taps > static_cast<int64_t>(kMostRuns);
  plan.for_each_task(call, [&](const Band& band, int64_t share) {
    const Range range = task_share(share, plan.channel_shares, plan.groups * group_width, unit);
    int64_t group = range.begin == 0 ? 0 : range.begin / group_width;
    for (int64_t at = range.begin; at < range.end && !call.is_cancelled();) {
      const int64_t column = at - group * group_width;
      const int64_t width = std::min({plan.block_columns, group_width - column, range.end - at});
      at += width;
      Block block{
          call.operand<const float>(kInput) + group * plan.group_inputs,
          call.operand<const float>(kWeights) + (group * group_panels + column / kPanelWidth) * panel_stride,
          std::min(width, plan.group_outputs - column), nullptr, plan.sink(call)};
      if (joins_groups) {
        block.groups = plan.groups;
        at = range.end;
      }
      // Past the last panel mostly lie the next step's weights.
      block.next_panels = block.panels + block.groups * ceil_div(block.columns, kPanelWidth) * panel_stride;
      block.sink.skip_columns(group * plan.group_outputs + column);
      if (plan.goes_tap_by_tap) {
        convolve_tap_by_tap(plan, block, band);
      } else {
        for_each_region(plan.geometry, band, [&](const Region& region) {
          if (!is_long || !call.is_cancelled()) convolve_region(plan, block, region);
        });
      }
      if (column + width == group_width) ++group;
    }
  });
  return true;
}

}  // namespace ferrule::cpu
