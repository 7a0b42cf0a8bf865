// The driver of the elementwise kernels that take any type: each supplies a loop over consecutive elements.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "backends/cpu/run/elementwise/tiling.h"
#include "backends/cpu/run/kernel.h"

namespace ferrule::cpu {

/// `operands` are the inputs, then the output. False means a division by zero.
using RowFunction = bool (*)(void* const* operands, int64_t count, const fb::Activation& parameters);

struct RowPlan {
  static constexpr size_t kMaxOperands = 4;

  RowFunction function;
  fb::Activation parameters;
  size_t operand_count;
  int64_t row_bytes[kMaxOperands];
  Tiling tiling;
};

/// Checks the shapes and leaves a RowPlan in `plan`. A null function stands for types that the step does not
/// take.
Execute prepare_rows(const StepSetup& step, RowFunction function, void* plan, Status& status,
                     const fb::Activation& parameters = {});

/// The types that real models use in bulk, for which a loop is worth a second, vectorised copy.
template <class T>
inline constexpr bool kIsCommon = std::is_same_v<T, float> || std::is_same_v<T, uint8_t> ||
                                  std::is_same_v<T, int32_t> || std::is_same_v<T, uint32_t>;

template <auto kFunction, class Out, class... In>
void map_elements(int64_t count, Out* __restrict y, const In* __restrict... x) {
  int64_t done = 0;
  if constexpr (kIsCommon<Out> && (kIsCommon<In> && ...)) {
    // At -O2, GCC vectorises only loops that leave no remainder.
    constexpr int64_t kRun = 16;
    for (; done + kRun <= count; done += kRun) {
      for (int64_t i = 0; i < kRun; ++i) y[done + i] = kFunction(x[done + i]...);
    }
  }
  for (; done < count; ++done) y[done] = kFunction(x[done]...);
}

template <auto kFunction, class Out, class... In, size_t... kIndex>
void map_operands(void* const* operands, int64_t count, Out (* /*signature*/)(In...),
                  std::index_sequence<kIndex...> /*inputs*/) {
  map_elements<kFunction>(count, static_cast<Out*>(operands[sizeof...(In)]),
                          static_cast<const In*>(operands[kIndex])...);
}

template <class Out, class... In>
constexpr auto inputs_of(Out (* /*signature*/)(In...)) {
  return std::index_sequence_for<In...>();
}

/// The RowFunction of a function of elements.
template <auto kFunction>
bool map_row(void* const* operands, int64_t count, const fb::Activation& /*parameters*/) {
  map_operands<kFunction>(operands, count, kFunction, inputs_of(kFunction));
  return true;
}

/// Loops read and write bool as this, because GCC does not vectorise those over structs.
using Truth = uint8_t;

/// The unsigned type in which arithmetic on T wraps: narrow ones would be promoted to int.
template <class T>
using Wrapping = std::common_type_t<std::make_unsigned_t<T>, unsigned>;

}  // namespace ferrule::cpu
