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

/// tanh(kScale * x), as a ratio of polynomials fitted up to 8.5. It has half the latency of vector_tanh,
/// which each step of a small layer waits for, but it levels off within 5e-7 of 1 rather than at 1. So the
/// gates that multiply the state, where that would compound, do not use it.
template <int kHalves = 2, int64_t N>
HWY_INLINE Bundle<N> prompt_tanh(const Bundle<N>& x) {
  constexpr float kScale = 0.5F * kHalves;
  constexpr float kS2 = kScale * kScale;
  constexpr float kS4 = kS2 * kS2;
  const Bundle<N> bounded = clamp(x, -8.5F / kScale, 8.5F / kScale);
  const Bundle<N> x2 = bounded * bounded;
  const Bundle<N> x4 = x2 * x2;
  const Bundle<N> above =
      mul_add(polynomial(x2, 0.00290332339F * kS4 * kScale, 1.09188622e-05F * kS4 * kS2 * kScale), x4,
              polynomial(x2, 0.999999762F * kScale, 0.128810823F * kS2 * kScale));
  const Bundle<N> below =
      mul_add(polynomial(x2, 0.0236198772F * kS4, 0.000231958387F * kS4 * kS2, 2.29783765e-07F * kS4 * kS4),
              x4, polynomial(x2, 1.0F, 0.462142289F * kS2));
  return above * bounded / below;
}

/// Updates c and returns h.
template <int64_t N>
HWY_INLINE Bundle<N> lstm_state(const Bundle<N> (&sums)[4], Bundle<N>& c) {
  const Bundle<N> kept = c / inverse_of_sigmoid(sums[2]);
  c = mul_add(vector_sigmoid(sums[0]), prompt_tanh(sums[3]), kept);
  return vector_sigmoid(sums[1]) * prompt_tanh(c);
}

/// The last of the sums is the candidate's recurrent part.
template <int64_t N>
HWY_INLINE Bundle<N> gru_state(const Bundle<N> (&sums)[3], const Bundle<N>& candidate_input,
                               const Bundle<N>& h) {
  // The reset gate is (1 + tanh(x / 2)) / 2.
  const Bundle<N> half = sums[2] * 0.5F;
  const Bundle<N> reset = mul_add(prompt_tanh<1>(sums[1]), half, half + candidate_input);
  const Bundle<N> keep = vector_sigmoid(sums[0]);
  return mul_add(prompt_tanh(reset), Bundle<N>(1.0F) - keep, keep * h);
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

/// Adds h times the recurrence to the sums of a layer that is N vectors wide.
template <int64_t kGates, int64_t N>
HWY_INLINE void add_recurrence(const float* h, const float* panels, int64_t units,
                               Bundle<N> (&sums)[kGates]) {
  const int64_t gate_size = ceil_div(N * kLanes, kPanelWidth) * kPanelWidth * units;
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

template <CellKind kCell, int64_t N>
void run_standard(const CellRun& given) {
  const CellRun run = given;
  const int64_t last_lanes = run.units - (N - 1) * kLanes;
  for (int64_t t = 0; t < run.steps; ++t) {
    const auto input = [&](int64_t gate) HWY_ATTR {
      return load_bundle<N>(run.first.sums + gate * run.first.gate_stride + t * N * kLanes);
    };
    Bundle<N> h;
    if constexpr (kCell == CellKind::kLstm) {
      Bundle<N> sums[] = {input(0), input(1), input(2), input(3)};
      add_recurrence(run.first.h, run.recurrence, run.units, sums);
      Bundle<N> c = load_bundle<N>(run.first.c);
      h = lstm_state(sums, c);
      store_bundle(c, run.first.c);
    } else {
      Bundle<N> sums[] = {input(0), input(1), load_bundle<N>(run.candidate_bias)};
      add_recurrence(run.first.h, run.recurrence, run.units, sums);
      h = gru_state(sums, input(2), load_bundle<N>(run.first.h));
    }
    store_bundle(h, run.first.h);
    if (run.y == nullptr) continue;
    float* const y = run.y + t * run.y_stride;
    FERRULE_UNROLLED(j, N - 1) store(h[j], y + j * kLanes);
    store_first(h[N - 1], y + (N - 1) * kLanes, last_lanes);
  }
}

}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
