// Attention, a few queries at a time: their scores against all the keys, the softmax, and the product with
// the values. Whole rows of scores exist, though never many, so the softmax is the plain one and needs no
// rescaling.
#include "backends/cpu/run/products/attention.h"

#include <algorithm>
#include <cmath>
#include <new>

namespace ferrule::cpu {
namespace attention {
namespace {

void exponentiate(const AttentionPlan& plan, const Scores& scores, const ScoreMask& mask) {
  plan.softmax.exponentiate(scores, plan.scale, mask);
  for (int64_t row = 0; plan.zeroes_nan && row < scores.rows; ++row) {
    const float factor = scores.factors[row];
    if (plan.only_hidden ? !std::isinf(factor) : std::isfinite(factor)) continue;
    std::fill_n(scores.data + row * scores.stride, scores.columns, 0.0F);
    scores.factors[row] = 1;
  }
}

/// A head's rows are short and far apart, which the core's own prefetcher does not follow.
void fetch_rows(const AttentionPlan& plan, const StepCall& call, int64_t head, Range rows) {
  for (const View view : {kQ, kK, kV, kY}) {
    // Unsigned, since the last head asks for rows that do not exist.
    const auto bytes = [&](size_t axis, int64_t index) {
      return static_cast<uintptr_t>(plan.strides[view][axis]) * static_cast<uintptr_t>(index) * sizeof(float);
    };
    const uintptr_t first = reinterpret_cast<uintptr_t>(call.data[view]) + bytes(kBatch, head / plan.heads) +
                            bytes(kHead, head % plan.heads);
    const int64_t width = view == kQ || view == kK ? plan.key_width : plan.value_width;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for (int64_t column = 0; column < width; column += kPanelWidth)
        prefetch(first + bytes(kRow, row) + bytes(kColumn, column));
    }
  }
}

}  // namespace

void attend(const AttentionPlan& plan, const StepCall& call, float* scratch, int64_t head, Range queries) {
  const auto& strides = plan.strides;
  const int64_t batch = head / plan.heads;
  const auto row_of = [&](View view, int64_t row) {
    return call.operand<float>(view) +
           (batch * strides[view][kBatch] + (head - batch * plan.heads) * strides[view][kHead] +
            row * strides[view][kRow]);
  };
  float* values = scratch + plan.layout.values;
  plan.pack({row_of(kK, 0), plan.key_width, plan.keys, strides[kK][kColumn], strides[kK][kRow]}, scratch);
  plan.pack({row_of(kV, 0), plan.keys, plan.value_width, strides[kV][kRow], 1}, values);

  float factors[kQueriesAtOnce];
  Scores scores{scratch + plan.layout.scores, 0, plan.keys, plan.layout.score_stride, factors};
  const Run along_key{0, 0, plan.key_width};
  const Run across_keys{0, 0, plan.keys};
  // The scores have room for the padding of the last panel, so no tile of them is ragged.
  Product scoring{.a_stride = strides[kQ][kRow],
                  .panels = scratch,
                  .panel_stride = plan.key_width * kPanelWidth,
                  .columns = round_up(plan.keys, kPanelWidth),
                  .runs = {&along_key, 1},
                  .depth = plan.key_width,
                  .sink = {scores.data, scores.stride}};
  Product mixing{.a = scores.data,
                 .a_stride = scores.stride,
                 .panels = values,
                 .panel_stride = plan.keys * kPanelWidth,
                 .columns = plan.value_width,
                 .runs = {&across_keys, 1},
                 .depth = plan.keys,
                 .sink = {nullptr, strides[kY][kRow]}};
  for (int64_t row = queries.begin; row < queries.end && !call.is_cancelled(); row += kQueriesAtOnce) {
    scoring.rows = mixing.rows = scores.rows = std::min(kQueriesAtOnce, queries.end - row);
    scoring.a = row_of(kQ, row);
    mixing.sink.y = row_of(kY, row);
    const float* mask = call.data[kMask] != nullptr ? row_of(kMask, row) : nullptr;
    if (plan.fetches_heads) fetch_rows(plan, call, head + 1, {row, row + scores.rows});
    plan.multiplier->multiply(scoring);
    exponentiate(plan, scores, {mask, strides[kMask][kRow], strides[kMask][kColumn]});
    plan.multiplier->multiply(mixing);
    // With no keys the result is an empty sum.
    if (plan.keys > 0) plan.softmax.normalise(scores, mixing.sink.y, plan.value_width, mixing.sink.y_stride);
  }
}

namespace {

bool execute(const void* opaque, const StepCall& call) {
  const auto& plan = *static_cast<const AttentionPlan*>(opaque);
  parallel_for(call.pool, plan.tasks, [&](int64_t task, size_t thread) {
    float* scratch = reinterpret_cast<float*>(call.scratch) + static_cast<int64_t>(thread) * plan.layout.size;
    const Range share = task_share(task, plan.tasks, plan.pieces, 1);
    for (int64_t head = share.begin / plan.pieces_per_head; head * plan.pieces_per_head < share.end; ++head) {
      const int64_t first = head * plan.pieces_per_head;
      attend(plan, call, scratch, head,
             {std::max<int64_t>(share.begin - first, 0) * kQueriesAtOnce,
              std::min((share.end - first) * kQueriesAtOnce, plan.queries)});
    }
  });
  return true;
}

void attend_singly(const AttentionPlan& plan, const StepCall& call, float* scratch, int64_t piece) {
  const int64_t groups = ceil_div(plan.heads, plan.heads_per_piece);
  const int64_t query = piece % plan.queries;
  const int64_t head = piece / plan.queries % groups * plan.heads_per_piece;
  const int64_t batch = piece / plan.queries / groups;
  const auto rows_of = [&](View view, int64_t row, int64_t width) {
    const int64_t* strides = plan.strides[view];
    return HeadRows{
        call.operand<float>(view) + (batch * strides[kBatch] + head * strides[kHead] + row * strides[kRow]),
        strides[kHead], strides[kRow], width};
  };
  float factors[kQueriesAtOnce];
  const Scores scores{scratch + plan.layout.scores, std::min(plan.heads_per_piece, plan.heads - head),
                      plan.keys, plan.layout.score_stride, factors};
  const float* mask = call.data[kMask] != nullptr ? rows_of(kMask, query, plan.keys).data : nullptr;
  const HeadRows y = rows_of(kY, query, plan.value_width);
  plan.single.score(rows_of(kQ, query, plan.key_width), rows_of(kK, 0, plan.key_width), scores);
  exponentiate(plan, scores, {mask, plan.strides[kMask][kHead], plan.strides[kMask][kColumn]});
  plan.single.mix(scores, rows_of(kV, 0, plan.value_width), y);
  if (plan.keys > 0) plan.softmax.normalise(scores, y.data, y.width, y.head_stride);
}

bool execute_singly(const void* opaque, const StepCall& call) {
  const auto& plan = *static_cast<const AttentionPlan*>(opaque);
  parallel_for(call.pool, plan.tasks, [&](int64_t task, size_t thread) {
    float* scratch = reinterpret_cast<float*>(call.scratch) + static_cast<int64_t>(thread) * plan.layout.size;
    const Range share = task_share(task, plan.tasks, plan.pieces, 1);
    for (int64_t piece = share.begin; piece < share.end; ++piece) attend_singly(plan, call, scratch, piece);
  });
  return true;
}

bool are_valid(const Operand& q, const Operand& k, const Operand& v, const Operand& mask, const Operand& y) {
  const auto fits = [&](const Operand& operand, int64_t rows, int64_t columns) {
    return operand.dtype == DType::kFloat32 &&
           operand.has_shape({y.shape[kBatch], y.shape[kHead], rows, columns});
  };
  const int64_t queries = y.shape[kRow];
  const int64_t keys = k.shape[kRow];
  return fits(y, queries, y.shape[kColumn]) && fits(q, queries, k.shape[kColumn]) &&
         fits(k, keys, k.shape[kColumn]) && fits(v, keys, y.shape[kColumn]) &&
         (!mask.present() || fits(mask, queries, keys)) && q.is_unit(kColumn) && v.is_unit(kColumn) &&
         y.is_unit(kColumn);
}

Execute prepare(const StepSetup& step, void* memory, Status& status) {
  if (!plan_attention(step, step.as<fb::Attention>(), step.inputs[kMask], memory, status)) return nullptr;
  auto& plan = *static_cast<AttentionPlan*>(memory);
  const Operand& k = step.inputs[kK];
  const Operand& y = step.outputs[0];
  const int64_t heads = y.shape[kBatch] * plan.heads;
  constexpr int64_t kFewQueries = 2;
  const bool goes_singly = plan.queries <= kFewQueries && k.is_unit(kColumn);
  plan.heads_per_piece = std::min(ceil_div(plan.heads, static_cast<int64_t>(step.threads)), kQueriesAtOnce);
  plan.pieces = goes_singly ? y.shape[kBatch] * plan.queries * ceil_div(plan.heads, plan.heads_per_piece)
                            : heads * plan.pieces_per_head;
  plan.fetches_heads = saturating_mul(y.count(), kViews * sizeof(float)) > step.core.l2_bytes;
  plan.tasks = task_count(step.threads, plan.pieces, saturating_mul(heads, cycles_of_head(plan)));
  return goes_singly ? execute_singly : execute;
}

int64_t scratch(const StepSetup& step) {
  const Operand& k = step.inputs[kK];
  const Operand& v = step.inputs[kV];
  if (k.rank != kAxes || v.rank != kAxes) return 0;
  return saturating_mul(ScratchLayout(k.shape[kRow], k.shape[kColumn], v.shape[kColumn]).size,
                        static_cast<int64_t>(step.threads * sizeof(float)));
}

}  // namespace

bool plan_attention(const StepSetup& step, const fb::Attention& attributes, const Operand& mask, void* memory,
                    Status& status) {
  const Operand& k = step.inputs[kK];
  const Operand& y = step.outputs[0];
  if (!are_valid(step.inputs[kQ], k, step.inputs[kV], mask, y)) {
    malformed(status, "the operands of Attention do not fit each other");
    return false;
  }
  auto& plan = *new (memory) AttentionPlan{.layout = {k.shape[kRow], k.shape[kColumn], y.shape[kColumn]},
                                           .heads = y.shape[kHead],
                                           .queries = y.shape[kRow],
                                           .keys = k.shape[kRow],
                                           .key_width = k.shape[kColumn],
                                           .value_width = y.shape[kColumn],
                                           .scale = attributes.scale(),
                                           .zeroes_nan = attributes.zeroes_nan(),
                                           .only_hidden = attributes.only_hidden(),
                                           .multiplier = &multiplier_for(step.isa),
                                           .pack = matrix_packer(step.isa),
                                           .softmax = score_functions(step.isa),
                                           .single = single_query_functions(step.isa),
                                           .pieces_per_head = ceil_div(y.shape[kRow], kQueriesAtOnce)};
  for (size_t view = 0; view < kViews; ++view) {
    std::copy_n(view == kY ? y.strides : step.inputs[view].strides, kAxes, plan.strides[view]);
  }
  return true;
}

int64_t cycles_of_head(const AttentionPlan& plan) {
  // The softmax costs about as much as this many more terms of a product.
  constexpr int64_t kSoftmaxTerms = 20;
  return plan.multiplier->cycles(plan.queries, plan.key_width + plan.value_width + kSoftmaxTerms, plan.keys);
}

}  // namespace attention

extern constexpr Kernel kAttentionKernel{sizeof(attention::AttentionPlan), attention::kY, 1,
                                         attention::prepare, attention::scratch};

}  // namespace ferrule::cpu
