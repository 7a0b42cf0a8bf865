// Compare, and Select, which consumes its result.
#include <functional>

#include "backends/cpu/run/elementwise/row_kernel.h"
#include "base/kinds.h"

namespace ferrule::cpu {
namespace {

template <class T, class Relation>
Truth holds(T a, T b) {
  if constexpr (std::is_same_v<T, Bool>) {
    return Relation()(static_cast<bool>(a), static_cast<bool>(b));
  } else {
    return Relation()(a, b);
  }
}

template <class T>
RowFunction find_comparison(CompareKind kind) {
  if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, Bool>) {
    if (kind == CompareKind::kEqual) return map_row<holds<T, std::equal_to<>>>;
    if (kind == CompareKind::kLess) return map_row<holds<T, std::less<>>>;
    if (kind == CompareKind::kLessEqual) return map_row<holds<T, std::less_equal<>>>;
  }
  return nullptr;
}

Execute prepare_compare(const StepSetup& step, void* plan, Status& status) {
  const auto kind = static_cast<CompareKind>(step.as<fb::Compare>().kind());
  const DType dtype = step.inputs[0].dtype;
  RowFunction function = nullptr;
  if (step.inputs[1].dtype == dtype && step.outputs[0].dtype == DType::kBool) {
    visit_dtype(dtype, [&]<class T>(T) { function = find_comparison<T>(kind); });
  }
  return prepare_rows(step, function, plan, status);
}

/// Masks, since a branch on real conditions is often mispredicted.
template <class Bits>
Bits select(Truth condition, Bits a, Bits b) {
  const auto mask = static_cast<Bits>(0 - static_cast<Wrapping<Bits>>(condition != 0));
  return static_cast<Bits>((a & mask) | (b & ~mask));
}

RowFunction find_selection(size_t element_bytes) {
  if (element_bytes == 1) return map_row<select<uint8_t>>;
  if (element_bytes == 2) return map_row<select<uint16_t>>;
  return element_bytes == 4 ? map_row<select<uint32_t>> : map_row<select<uint64_t>>;
}

Execute prepare_select(const StepSetup& step, void* plan, Status& status) {
  const DType dtype = step.outputs[0].dtype;
  const bool is_typed =
      step.inputs[0].dtype == DType::kBool && step.inputs[1].dtype == dtype && step.inputs[2].dtype == dtype;
  return prepare_rows(step, is_typed ? find_selection(size_of(dtype)) : nullptr, plan, status);
}

}  // namespace

extern constexpr Kernel kCompareKernel{sizeof(RowPlan), 2, 1, prepare_compare, nullptr};
extern constexpr Kernel kSelectKernel{sizeof(RowPlan), 3, 1, prepare_select, nullptr};

}  // namespace ferrule::cpu
