// The LSTM and GRU that nearly every model uses, with their gates in registers.
#if defined(FERRULE_STANDARD_CELLS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_STANDARD_CELLS_INL_H_
#undef FERRULE_STANDARD_CELLS_INL_H_
#else
#define FERRULE_STANDARD_CELLS_INL_H_
#endif

#include "backends/cpu/run/elementwise/math-inl.h"
#include "backends/cpu/run/panels.h"
#include "backends/cpu/run/recurrent/cell.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {

/// tanh(x), left undivided so that it can share a division with a sigmoid. It levels off within 3e-7 of 1
/// rather than at 1, so it never stands in for a gate that multiplies the state, where that would compound.
template <int64_t N>
FERRULE_IN_REGISTERS Ratio<N> bounded_tanh(const Bundle<N>& x) {
  return tanh_ratio(clamp(x, -8.5F, 8.5F));
}

/// Updates c and returns h.
template <int64_t N>
FERRULE_IN_REGISTERS Bundle<N> lstm_state(const Bundle<N> (&sums)[4], Bundle<N>& c) {
  const Bundle<N> input = inverse_of_sigmoid(sums[0]);
  const Bundle<N> kept = c / inverse_of_sigmoid(sums[2]);
  const Ratio<N> candidate = bounded_tanh(sums[3]);
  c = kept + candidate.above / (candidate.below * input);
  const Bundle<N> output = inverse_of_sigmoid(sums[1]);
  const Ratio<N> shown = bounded_tanh(c);
  return shown.above / (shown.below * output);
}

/// The last of the sums is the candidate's recurrent part.
template <int64_t N>
FERRULE_IN_REGISTERS Bundle<N> gru_state(const Bundle<N> (&sums)[3], const Bundle<N>& candidate_input,
                                         const Bundle<N>& h) {
  // The reset gate is (1 + tanh(x / 2)) / 2, which is ready sooner than a sigmoid.
  const Ratio<N> reset = bounded_tanh(sums[1] * 0.5F);
  const Bundle<N> keep = vector_sigmoid(sums[0]);
  const Bundle<N> half = sums[2] * 0.5F;
  const Ratio<N> candidate = bounded_tanh(mul_add(reset.above / reset.below, half, half + candidate_input));
  return mul_add(candidate.above / candidate.below, Bundle<N>(1.0F) - keep, keep * h);
}

template <CellKind kCell, int64_t N>
HWY_INLINE void update_standard_at(const CellStep& step, int64_t i) {
  const auto sum = [&](int64_t gate)
                       HWY_ATTR { return load_bundle<N>(step.sums + gate * step.gate_stride + i); };
  Bundle<N> c = load_bundle<N>(step.c + i);
  if constexpr (kCell == CellKind::kLstm) {
    store_bundle(lstm_state<N>({sum(0), sum(1), sum(2), sum(3)}, c), step.h + i);
    store_bundle(c, step.c + i);
  } else {
    store_bundle(gru_state<N>({sum(0), sum(1), c}, sum(2), load_bundle<N>(step.h + i)), step.h + i);
  }
}

template <CellKind kCell>
void update_standard(const CellStep& step, const CellRules& /*rules*/) {
  constexpr int64_t kWidth = 3;
  int64_t i = 0;
  for (; i + kWidth * kLanes <= step.size; i += kWidth * kLanes) update_standard_at<kCell, kWidth>(step, i);
  for (; i < step.size; i += kLanes) update_standard_at<kCell, 1>(step, i);
}

/// Adds h times the recurrence to N vectors of each gate's sums. They start a panel, or lie within one.
template <int64_t kGates, int64_t N>
HWY_INLINE void add_recurrence(const float* h, const float* panels, int64_t units, int64_t width,
                               Bundle<N> (&sums)[kGates]) {
  const int64_t gate_size = round_up(width, kPanelWidth) * units;
  const auto add_row = [&](int64_t k, Bundle<N>(&to)[kGates]) HWY_ATTR {
    const Vec value = splat(h[k]);
    FERRULE_UNROLLED(gate, kGates) {
      FERRULE_UNROLLED(j, N) {
        const int64_t in_panel = j * kLanes % kPanelWidth;
        const float* weights = panels + gate * gate_size + (j * kLanes - in_panel) * units + in_panel;
        to[gate][j] = hn::MulAdd(value, load(weights + k * kPanelWidth), to[gate][j]);
      }
    }
  };
  if constexpr (N > 1) {
    for (int64_t k = 0; k < units; ++k) add_row(k, sums);
  } else {
    // So few sums would each wait for their own last addition.
    Bundle<N> others[kGates];
    FERRULE_UNROLLED(gate, kGates) others[gate] = 0.0F;
    for (int64_t k = 0; k + 1 < units; k += 2) {
      add_row(k, sums);
      add_row(k + 1, others);
    }
    if (units % 2 != 0) add_row(units - 1, others);
    FERRULE_UNROLLED(gate, kGates) sums[gate] = sums[gate] + others[gate];
  }
}

/// Takes step t for N vectors of units from `first`, in rows of `width`.
template <CellKind kCell, int64_t N>
HWY_INLINE void step_standard(const CellRun& run, int64_t t, int64_t first, int64_t width, const float* old_h,
                              float* new_h) {
  const auto input = [&](int64_t gate) HWY_ATTR {
    return load_bundle<N>(run.first.sums + gate * run.first.gate_stride + t * width + first);
  };
  const int64_t in_panel = first & (kPanelWidth - 1);
  const float* const panels = run.recurrence + (first - in_panel) * run.units + in_panel;
  Bundle<N> h;
  if constexpr (kCell == CellKind::kLstm) {
    Bundle<N> sums[] = {input(0), input(1), input(2), input(3)};
    add_recurrence(old_h, panels, run.units, width, sums);
    Bundle<N> c = load_bundle<N>(run.first.c + first);
    h = lstm_state(sums, c);
    store_bundle(c, run.first.c + first);
  } else {
    Bundle<N> sums[] = {input(0), input(1), load_bundle<N>(run.candidate_bias + first)};
    add_recurrence(old_h, panels, run.units, width, sums);
    h = gru_state(sums, input(2), load_bundle<N>(old_h + first));
  }
  store_bundle(h, new_h + first);
  if (run.y == nullptr) return;
  float* const y = run.y + t * run.y_stride + first;
  FERRULE_UNROLLED(j, N - 1) store(h[j], y + j * kLanes);
  const int64_t rest = run.units - first - (N - 1) * kLanes;
  if (rest >= kLanes) return store(h[N - 1], y + (N - 1) * kLanes);
  store_first(h[N - 1], y + (N - 1) * kLanes, rest);
}

/// For a layer that is N vectors wide.
template <CellKind kCell, int64_t N>
void run_narrow(std::span<const CellRun> runs, int64_t steps) {
  for (int64_t t = 0; t < steps; ++t) {
    for (const CellRun& run : runs) step_standard<kCell, N>(run, t, 0, N * kLanes, run.first.h, run.first.h);
  }
}

/// Each part of a step needs all of the old h, so the new one replaces the first gate's spent sums.
template <CellKind kCell>
void run_wide(std::span<const CellRun> runs, int64_t steps) {
  for (const CellRun& run : runs) {
    const int64_t width = run.first.width;
    const float* old_h = run.first.h;
    for (int64_t t = 0; t < steps; ++t) {
      float* const new_h = run.first.sums + t * width;
      int64_t first = 0;
      for (; first + 2 * kLanes <= width; first += 2 * kLanes)
        step_standard<kCell, 2>(run, t, first, width, old_h, new_h);
      if (first < width) step_standard<kCell, 1>(run, t, first, width, old_h, new_h);
      old_h = new_h;
    }
    for (int64_t i = 0; i < width; i += kLanes) store(load(old_h + i), run.first.h + i);
  }
}

}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
