// Convolutions in a row, a band of rows at a time, so that their inner results stay in L2.
#include <algorithm>
#include <cstring>
#include <new>

#include "backends/cpu/run/products/conv_band.h"

namespace ferrule::cpu {
namespace {

constexpr size_t kMostStages = 3;
constexpr size_t kOperandsPerStage = 3;

/// The inner results.
struct Inner {
  size_t count;
  Operand images[kMostStages - 1];
  /// Of the stage that reads each.
  fb::Window windows[kMostStages - 1];

  /// How many floats each holds at once, for so many rows of y. Gives their sum.
  int64_t measure(int64_t rows, int64_t* floats) const {
    int64_t total = 0;
    for (size_t i = count; i-- > 0;) {
      rows = std::min(rows_read(windows[i], rows), images[i].shape[kRowAxis]);
      floats[i] =
          round_up(std::min(saturating_mul(rows, images[i].strides[kRowAxis]), kMaxElements), kPanelWidth);
      total += floats[i];
    }
    return total;
  }
};

struct ChainPlan {
  BandedConv stages[kMostStages];
  size_t count;
  Offsets batch_strides, depth_strides;
  int64_t depths;
  /// Of y, through all the images.
  int64_t rows;
  int64_t band_rows;
  int64_t inner_floats[kMostStages - 1];
  int64_t thread_floats;
  int64_t tasks;
};

/// Rows of one image, with the bands of the inner results that they need.
class ChainRun {
 public:
  ChainRun(const ChainPlan& plan, const StepCall& call, float* scratch, const Offsets& image)
      : plan_(plan), call_(call), image_(image) {
    for (size_t i = 0; i + 1 < plan.count; scratch += plan.inner_floats[i++]) bands_[i] = scratch;
  }

  void produce(Range rows) {
    const size_t last = plan_.count - 1;
    const Offsets at = image_ + plan_.stages[last].rows().strides * rows.begin;
    const size_t end = 1 + plan_.count * kOperandsPerStage;
    const auto moved = [&](size_t operand, int64_t offset) {
      return call_.data[operand] != nullptr ? call_.operand<float>(operand) + offset : nullptr;
    };
    run(last, rows, moved(end, at.before), moved(end + 1, at.after), moved(end + 2, at.y));
  }

 private:
  // NOLINTNEXTLINE(readability-non-const-parameter): a step's operands have one type.
  void run(size_t stage, Range rows, float* before, float* after, float* y) {
    const BandedConv& conv = plan_.stages[stage];
    if (stage > 0) advance(stage - 1, conv.inputs_of(rows));
    void* const* own = call_.data + 1 + stage * kOperandsPerStage;
    void* operands[] = {stage > 0 ? bands_[stage - 1] : call_.operand<float>(0) + image_.x,
                        own[0],
                        own[1],
                        own[2],
                        before,
                        after,
                        y};
    conv.run(operands, stage > 0 ? held_[stage - 1] : Range{0, conv.rows().inputs}, rows);
  }

  /// Has the band of a stage's result hold `wanted`, and computes only the rows that it lacks.
  void advance(size_t stage, Range wanted) {
    Range& held = held_[stage];
    const int64_t row_floats = plan_.stages[stage].rows().strides.y;
    const int64_t kept = std::clamp<int64_t>(held.end - wanted.begin, 0, wanted.end - wanted.begin);
    float* band = bands_[stage];
    if (kept > 0) {
      std::memmove(band, band + (wanted.begin - held.begin) * row_floats,
                   static_cast<size_t>(kept * row_floats) * sizeof(float));
    }
    held = wanted;
    const Range lacking{wanted.begin + kept, wanted.end};
    if (lacking.begin < lacking.end) run(stage, lacking, nullptr, nullptr, band + kept * row_floats);
  }

  const ChainPlan& plan_;
  const StepCall& call_;
  Offsets image_;
  float* bands_[kMostStages - 1] = {};
  Range held_[kMostStages - 1] = {};
};

bool execute(const void* opaque, const StepCall& call) {
  const auto& plan = *static_cast<const ChainPlan*>(opaque);
  const int64_t height = plan.stages[plan.count - 1].rows().outputs;
  parallel_for(call.pool, plan.tasks, [&](int64_t task, size_t thread) {
    float* scratch =
        reinterpret_cast<float*>(call.scratch) + static_cast<int64_t>(thread) * plan.thread_floats;
    const Range share = task_share(task, plan.tasks, plan.rows, 1);
    for_each_image(share, plan.depths, height, [&](int64_t batch, int64_t depth, Range rows) {
      ChainRun run(plan, call, scratch, plan.batch_strides * batch + plan.depth_strides * depth);
      const int64_t count = rows.end - rows.begin;
      const int64_t bands = ceil_div(count, plan.band_rows);
      for (int64_t band = 0; band < bands && !call.is_cancelled(); ++band) {
        const Range part = task_share(band, bands, count, 1);
        run.produce({rows.begin + part.begin, rows.begin + part.end});
      }
    });
  });
  return true;
}

/// False if the step's form is wrong. It takes extents at their bounds too.
bool describe_inner(const StepSetup& step, Inner& inner) {
  const auto& chain = step.as<fb::ConvChain>();
  const size_t count = chain.stages()->size();
  if (count < 2 || count > kMostStages || chain.channels()->size() + 1 != count || chain.sliding() >= count ||
      step.inputs.size() != 3 + count * kOperandsPerStage || step.inputs[0].rank != kImageRank ||
      step.outputs[0].rank != kImageRank) {
    return false;
  }
  inner.count = count - 1;
  for (uint32_t i = 0; i < inner.count; ++i) {
    const Operand& like = i < chain.sliding() ? step.inputs[0] : step.outputs[0];
    const auto& windows = *chain.stages()->Get(i + 1)->windows();
    if (windows.size() != kWindowAxes || chain.channels()->Get(i) < 1) return false;
    inner.images[i] = dense_image(like.shape[kRowAxis], like.shape[kRowAxis + 1], chain.channels()->Get(i));
    inner.windows[i] = *windows.Get(1);
    if (std::min({inner.windows[i].size(), inner.windows[i].stride(), inner.windows[i].dilation()}) < 1)
      return false;
  }
  return true;
}

/// In floats. The other half of L2 is for the weights, x and y.
int64_t band_budget(const Core& core) { return core.l2_bytes / 2 / int64_t{sizeof(float)}; }

bool prepare_stage(const StepSetup& step, const Inner& inner, size_t stage, BandedConv& banded,
                   Status& status) {
  const auto& chain = step.as<fb::ConvChain>();
  const fb::Conv& conv = *chain.stages()->Get(static_cast<uint32_t>(stage));
  const bool is_last = stage == inner.count;
  const auto own = step.inputs.subspan(1 + stage * kOperandsPerStage);
  const auto residuals = step.inputs.last(2);
  const Operand inputs[] = {stage == 0 ? first_image(step.inputs[0]) : inner.images[stage - 1],
                            own[0],
                            own[1],
                            own[2],
                            is_last ? first_image(residuals[0]) : Operand(),
                            is_last ? first_image(residuals[1]) : Operand()};
  const Operand y = is_last ? first_image(step.outputs[0]) : inner.images[stage];
  int64_t centred[kWindowAxes] = {};
  for (uint32_t i = 0; i < kWindowAxes && i < conv.windows()->size(); ++i)
    centred[i] = int64_t{conv.windows()->Get(i)->size()} / 2 * conv.windows()->Get(i)->dilation();
  const std::span<const int64_t> padding = stage == chain.sliding() ? step.sizes : centred;
  return banded.prepare({nullptr, inputs, {&y, 1}, padding, step.isa, 1, step.core}, ConvForm::of(conv),
                        status);
}

Execute prepare(const StepSetup& step, void* memory, Status& status) {
  Inner inner{};
  if (!describe_inner(step, inner))
    return malformed(status, "ConvChain takes two or three stages, and their operands");
  const Operand& x = step.inputs[0];
  const Operand& y = step.outputs[0];
  const Operand& before = step.inputs.last(2)[0];
  const Operand& after = step.inputs.last(2)[1];
  const auto is_like_y = [&](const Operand& each) { return !each.present() || each.has_shape(y.extents()); };
  const auto is_possible = [](const Operand& each) { return each.count() <= kMaxElements; };
  if (y.dtype != DType::kFloat32 || x.shape[0] != y.shape[0] || x.shape[1] != y.shape[1] ||
      !is_like_y(before) || !is_like_y(after) || !std::ranges::all_of(inner.images, is_possible)) {
    return malformed(status, "the operands of ConvChain do not fit each other");
  }
  auto& plan = *new (memory) ChainPlan{};
  plan.count = inner.count + 1;
  for (size_t i = 0; i < plan.count; ++i) {
    if (!prepare_stage(step, inner, i, plan.stages[i], status)) return nullptr;
  }
  plan.batch_strides = {x.strides[0], y.strides[0], before.strides[0], after.strides[0]};
  plan.depth_strides = {x.strides[1], y.strides[1], before.strides[1], after.strides[1]};
  plan.depths = y.shape[1];
  plan.rows = y.shape[0] * y.shape[1] * y.shape[kRowAxis];
  plan.band_rows = 1;
  constexpr int64_t kMostBandRows = 4096;
  while (plan.band_rows < std::min(y.shape[kRowAxis], kMostBandRows) &&
         inner.measure(plan.band_rows + 1, plan.inner_floats) <= band_budget(step.core)) {
    ++plan.band_rows;
  }
  plan.thread_floats = inner.measure(plan.band_rows, plan.inner_floats);
  // A task computes the inner rows at its edges again, so there are few.
  constexpr int64_t kFewestTaskRows = 14;
  const int64_t pieces =
      std::max(plan.rows / kFewestTaskRows, std::min(plan.rows, static_cast<int64_t>(step.threads)));
  plan.tasks = task_count(step.threads, pieces, saturating_mul(y.shape[0], inner.images[0].count()));
  return execute;
}

int64_t scratch(const StepSetup& step) {
  Inner inner{};
  if (!describe_inner(step, inner)) return 0;
  int64_t floats[kMostStages - 1];
  const int64_t whole = inner.measure(kMaxElements, floats);
  return saturating_mul(std::min(whole, std::max(band_budget(step.core), inner.measure(1, floats))),
                        static_cast<int64_t>(step.threads * sizeof(float)));
}

}  // namespace

extern constexpr Kernel kConvChainKernel{sizeof(ChainPlan), kVaries, 1, prepare, scratch};

}  // namespace ferrule::cpu
