#include "runtime/size_table.h"

#include <algorithm>
#include <bit>

#include "base/checked.h"
#include "platform/platform.h"

namespace ferrule {

/// Each level of a formula takes a frame of the stack.
constexpr int kMostDepthOnSmallStacks = 100;

bool SizeTable::init(const fb::Method& method, const Allocator& allocator, Status& status) {
  method_ = &method;
  if (!entries_.allocate(allocator, method.sizes()->size(), status) ||
      !dimensions_.allocate(allocator, method.dimensions()->size(), status)) {
    return false;
  }
  for (const fb::Segment* segment : *method.segments()) {
    for (const fb::Binding* binding : *segment->bindings())
      dimensions_[static_cast<size_t>(binding->dimension())].is_late = true;
  }

  Entry* entry = entries_.begin();
  const auto depend_on = [&](int size) {
    const Entry& operand = entries_[static_cast<size_t>(size)];
    *entry = {0, 0, entry->mask | operand.mask, std::max(entry->depth, operand.depth + 1),
              entry->is_late || operand.is_late};
  };
  for (const fb::Size* size : *method.sizes()) {
    if (size->op() == fb::SizeOp::Constant) {
      *entry = {size->min(), UINT64_MAX, 0, 0, false};
    } else if (size->op() == fb::SizeOp::Dimension) {
      *entry = {0, 0, Mask{1} << (size->a() % 64), 0, dimensions_[static_cast<size_t>(size->a())].is_late};
    } else {
      depend_on(size->a());
      depend_on(size->b());
      if (size->op() == fb::SizeOp::Select) depend_on(size->c());
    }
    if (platform::kIsBareMetal && entry->depth > kMostDepthOnSmallStacks)
      return status.fail(FERRULE_UNSUPPORTED,
                         "a size's formula is too deep for this stack: compile with --shape");
    if (entry++->depth > kMaxSizeDepth) return damaged(status, "a size's formula is nested too deeply");
  }
  return true;
}

void SizeTable::bind(int dimension, int64_t value) {
  int64_t& current = dimensions_[static_cast<size_t>(dimension)].value;
  if (current == value) return;
  current = value;
  changed_at_[dimension % 64] = ++now_;
}

bool SizeTable::changed_since(uint64_t moment, Mask dimensions) const {
  for (; moment != now_ && dimensions != 0; dimensions &= dimensions - 1) {
    if (changed_at_[std::countr_zero(dimensions)] > moment) return true;
  }
  return false;
}

int64_t SizeTable::evaluate(int size) {
  Entry& entry = entries_[static_cast<size_t>(size)];
  entry.value = compute(formula(size));
  entry.valid_at = now_;
  return entry.value;
}

int64_t SizeTable::compute(const fb::Size& formula) {
  if (formula.op() == fb::SizeOp::Dimension) return dimensions_[static_cast<size_t>(formula.a())].value;
  const int64_t a = (*this)[formula.a()];
  if (formula.op() == fb::SizeOp::Select) return (*this)[a != 0 ? formula.b() : formula.c()];
  const int64_t b = (*this)[formula.b()];
  switch (formula.op()) {
    case fb::SizeOp::Add:
      return saturating_add(a, b);
    case fb::SizeOp::Mul:
      return saturating_mul(a, b);
    case fb::SizeOp::FloorDiv:
      return floor_div(a, b);
    case fb::SizeOp::Min:
      return std::min(a, b);
    case fb::SizeOp::Max:
      return std::max(a, b);
    case fb::SizeOp::Less:
      return a < b ? 1 : 0;
    default:
      return a == b ? 1 : 0;
  }
}

}  // namespace ferrule
