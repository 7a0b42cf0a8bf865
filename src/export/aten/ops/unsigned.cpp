// uint16 and uint32 fit a signed type of twice their width. uint64 is computed as the int64 of the same bits,
// which serves wherever the highest bit is like any other.
#include <algorithm>

#include "export/aten/table.h"
#include "ir/ops/bit_cast.h"
#include "ir/ops/selection.h"

namespace ferrule::edge {
namespace {

Value as_signed(Value x) { return cast(x, DType::kInt64); }
Value as_unsigned(Value x) { return cast(x, DType::kUInt64); }

Value with_highest_bit_flipped(Value x) {
  return binary(BinaryKind::kXor, x, int64_scalar(x.builder(), kInt64Min));
}

bool orders_elements(const ir::Node& node) {
  if (const auto* binary = node.as<ir::Binary>())
    return binary->kind == BinaryKind::kMin || binary->kind == BinaryKind::kMax;
  if (const auto* reduce = node.as<ir::Reduce>())
    return reduce->kind == ReduceKind::kMin || reduce->kind == ReduceKind::kMax;
  if (const auto* scatter = node.as<ir::Scatter>())
    return scatter->kind == ScatterKind::kMin || scatter->kind == ScatterKind::kMax;
  if (const auto* pool = node.as<ir::Pool>()) return pool->kind == PoolKind::kMax;
  return node.as<ir::Compare>() != nullptr || node.as<ir::ArgReduce>() != nullptr ||
         node.as<ir::TopK>() != nullptr || node.as<ir::SortRows>() != nullptr;
}

/// As an int64, which it fits.
Value half_of(Value x) {
  return binary(BinaryKind::kShiftRight, as_signed(x), 1) & int64_scalar(x.builder(), kInt64Max);
}

Value unsigned_quotient(Value a, Value b) {
  // Twice the quotient of half of `a` is at most 1 short. A divisor that is no int64 goes in once at most.
  const Value estimate = as_unsigned(where(as_signed(b) < 0, 0, half_of(a) / as_signed(b) * 2));
  return estimate + as_unsigned(a - estimate * b >= b);
}

/// Absent where the signed operator gives the same bits.
Value unsigned_formula(const Site& s) {
  const Value a = s.input(0);
  const Value b = s.input(1);
  if (const auto* unary = s.node().as<ir::Unary>()) {
    const UnaryKind kind = unary->function.kind;
    if (kind == UnaryKind::kAbs || kind == UnaryKind::kRelu) return a;
    if (kind == UnaryKind::kSign) return as_unsigned(cast(a, DType::kBool));
  }
  if (const auto* op = s.node().as<ir::Binary>()) {
    if (op->kind == BinaryKind::kDiv) return unsigned_quotient(a, b);
    if (op->kind == BinaryKind::kMod || op->kind == BinaryKind::kRem) return a - a / b * b;
    if (op->kind == BinaryKind::kPRelu) return broadcast(a, s.type().shape);
    if (op->kind == BinaryKind::kShiftRight) {
      const Value count = as_signed(b);
      return as_unsigned(
          where(equals(count, 0), as_signed(a), binary(BinaryKind::kShiftRight, half_of(a), count - 1)));
    }
  }
  return {};
}

}  // namespace

Values in_signed_types(const Site& s) {
  const ir::Node& node = s.node();
  const auto found =
      std::ranges::find_if(node.inputs, [](Value x) { return x && is_wide_unsigned(x.dtype()); });
  if (found == node.inputs.end() || node.as<ir::Cast>() != nullptr || node.as<ir::BitCast>() != nullptr)
    return {};
  const DType dtype = found->dtype();
  if (const auto* op = node.as<ir::Reduce>(); op != nullptr && op->kind == ReduceKind::kMean) return {};
  if (dtype != DType::kUInt64) {
    return s.through(
        dtype, [&](Value x) { return cast(x, dtype == DType::kUInt16 ? DType::kInt32 : DType::kInt64); },
        // An identity, which a reduction of nothing gives, is the wider type's.
        [&](Value y) { return cast(orders_elements(node) ? maximum(y, 0) : y, dtype); });
  }
  if (const Value y = unsigned_formula(s)) return {y};
  if (!orders_elements(node)) return s.through(dtype, as_signed, as_unsigned);
  return s.through(
      dtype, [](Value x) { return with_highest_bit_flipped(as_signed(x)); },
      [](Value y) { return as_unsigned(with_highest_bit_flipped(y)); });
}

}  // namespace ferrule::edge
