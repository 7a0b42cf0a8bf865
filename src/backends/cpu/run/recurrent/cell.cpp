#include "backends/cpu/run/recurrent/cell.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/run/recurrent/cell.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/run/recurrent/standard_cells-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {
namespace {

void apply(const CellRules::Function& function, const float* x, float* y, int64_t size) {
  function.apply(x, y, 1, size, size, size, function.alpha, function.beta);
}

/// Turns a gate's sums into its values.
float* activate(const CellStep& step, int64_t gate, const CellRules& rules, size_t function) {
  float* const sums = step.sums + gate * step.gate_stride;
  if (rules.clip.apply != nullptr) apply(rules.clip, sums, sums, step.size);
  apply(rules.activations[function], sums, sums, step.size);
  return sums;
}

void add_peephole(const CellStep& step, int64_t gate) {
  if (step.peepholes == nullptr) return;
  for (int64_t row = 0; row < step.size; row += step.width) {
    float* const sums = step.sums + gate * step.gate_stride + row;
    for (int64_t i = 0; i < step.width; i += kLanes) {
      store(hn::MulAdd(load(step.peepholes + gate * step.width + i), load(step.c + row + i), load(sums + i)),
            sums + i);
    }
  }
}

void multiply(const float* a, const float* b, float* y, int64_t size) {
  for (int64_t i = 0; i < size; i += kLanes) store(load(a + i) * load(b + i), y + i);
}

void update_lstm(const CellStep& step, const CellRules& rules) {
  add_peephole(step, 0);
  add_peephole(step, 2);
  const float* const input = activate(step, 0, rules, 0);
  const float* const forget = rules.couple_input_forget ? nullptr : activate(step, 2, rules, 0);
  const float* const candidate = activate(step, 3, rules, 1);
  for (int64_t i = 0; i < step.size; i += kLanes) {
    const Vec keep = forget != nullptr ? load(forget + i) : splat(1) - load(input + i);
    store(hn::MulAdd(keep, load(step.c + i), load(input + i) * load(candidate + i)), step.c + i);
  }
  add_peephole(step, 1);
  apply(rules.activations[2], step.c, step.h, step.size);
  multiply(activate(step, 1, rules, 0), step.h, step.h, step.size);
}

void reset_gru(const CellStep& step, const CellRules& rules) {
  multiply(activate(step, 1, rules, 0), step.h, step.c, step.size);
}

void update_gru(const CellStep& step, const CellRules& rules) {
  if (rules.linear_before_reset) {
    const float* const reset = activate(step, 1, rules, 0);
    float* const sums = step.sums + 2 * step.gate_stride;
    for (int64_t i = 0; i < step.size; i += kLanes)
      store(hn::MulAdd(load(reset + i), load(step.c + i), load(sums + i)), sums + i);
  }
  const float* const keep = activate(step, 0, rules, 0);
  const float* const candidate = activate(step, 2, rules, 1);
  for (int64_t i = 0; i < step.size; i += kLanes) {
    const Vec share = load(keep + i);
    store(hn::MulAdd(splat(1) - share, load(candidate + i), share * load(step.h + i)), step.h + i);
  }
}

void update_simple(const CellStep& step, const CellRules& rules) {
  const float* const values = activate(step, 0, rules, 0);
  for (int64_t i = 0; i < step.size; i += kLanes) store(load(values + i), step.h + i);
}

template <CellKind kCell>
CellFunctions standard_functions(int64_t units) {
  CellFunctions functions{kLanes, nullptr, update_standard<kCell>, nullptr};
  // Beyond this a step waits for its weights, which threads can share out.
  constexpr int64_t kMostUnits = 128;
  // The loops are large, and gain little without vectors.
  if constexpr (kLanes >= 4) {
    if (units <= kMostUnits) functions.run = run_wide<kCell>;
    if (units <= 3 * kLanes) functions.run = run_narrow<kCell, 3>;
    if (units <= 2 * kLanes) functions.run = run_narrow<kCell, 2>;
    if (units <= kLanes) functions.run = run_narrow<kCell, 1>;
  }
  return functions;
}

}  // namespace

CellFunctions cell_functions(CellKind cell, bool is_standard, bool linear_before_reset, int64_t units) {
  if (cell == CellKind::kSimple) return {kLanes, nullptr, update_simple, nullptr};
  if (cell == CellKind::kLstm) {
    return is_standard ? standard_functions<CellKind::kLstm>(units)
                       : CellFunctions{kLanes, nullptr, update_lstm, nullptr};
  }
  if (is_standard) return standard_functions<CellKind::kGru>(units);
  return {kLanes, linear_before_reset ? nullptr : reset_gru, update_gru, nullptr};
}

}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu {

CellFunctions find_cell_functions(CellKind cell, bool is_standard, bool linear_before_reset, int64_t units,
                                  Isa isa) {
  return FERRULE_FOR_ISA(isa, cell_functions)(cell, is_standard, linear_before_reset, units);
}

}  // namespace ferrule::cpu
#endif
