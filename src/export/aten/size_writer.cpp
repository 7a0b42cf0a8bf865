#include "export/aten/size_writer.h"

namespace ferrule::edge {

using aten::Argument;
using ir::AtomKind;
using ir::Size;

Argument SizeWriter::number(const Size& size) {
  if (size.is_constant()) return {size.constant()};
  if (const auto found = numbers_.find(size.digest()); found != numbers_.end()) return found->second;
  const ir::Atom* atom = size.as_atom();
  Argument result = atom != nullptr ? of_atom(*atom, size) : sum(size);
  return numbers_[size.digest()] = std::move(result);
}

Argument SizeWriter::truth(const Size& size) {
  if (size.is_constant()) return {size != 0};
  if (const ir::Atom* atom = size.as_atom()) {
    if (atom->kind == AtomKind::kLess)
      return apply("_operator::lt", atom->operands[0], atom->operands[1], size);
    if (atom->kind == AtomKind::kEqual)
      return apply("_operator::eq", atom->operands[0], atom->operands[1], size);
  }
  if (const ir::Range range = size.range(); range.min >= 0 && range.max <= 1) {
    const Size opposite = 1 - size;
    if (const ir::Atom* atom = opposite.as_atom(); atom != nullptr && atom->kind == AtomKind::kLess)
      return apply("_operator::ge", atom->operands[0], atom->operands[1], size);
  }
  if (size.range().min >= 0) return apply("_operator::gt", size, 0, less(0, size));
  // ExecuTorch has no operator for "not equal".
  return emit_("torch::sym_not", {apply("_operator::eq", size, 0, equal(size, 0))}, 1 - equal(size, 0));
}

Argument SizeWriter::apply(std::string_view target, const Size& a, const Size& b, const Size& size) {
  return emit_(target, {number(a), number(b)}, size);
}

Argument SizeWriter::sum(const Size& size) {
  std::vector<ir::Term> terms = size.terms();
  if (size.constant() != 0) return apply("_operator::add", Size(terms, 0), size.constant(), size);
  ir::Term last = terms.back();
  terms.pop_back();
  if (!terms.empty()) return apply("_operator::add", Size(terms, 0), Size({last}, 0), size);
  if (last.coefficient != 1)
    return apply("_operator::mul", Size({{1, last.factors}}, 0), last.coefficient, size);
  const Size factor({{1, {last.factors.back()}}}, 0);
  last.factors.pop_back();
  return apply("_operator::mul", Size({last}, 0), factor, size);
}

Argument SizeWriter::of_atom(const ir::Atom& atom, const Size& size) {
  const ir::Shape& operands = atom.operands;
  switch (atom.kind) {
    case AtomKind::kDimension:
      return find_(atom.dimension);
    case AtomKind::kFloorDiv:
      return apply("_operator::floordiv", operands[0], operands[1], size);
    case AtomKind::kMin:
      return apply("torch::sym_min", operands[0], operands[1], size);
    case AtomKind::kMax:
      return apply("torch::sym_max", operands[0], operands[1], size);
    case AtomKind::kLess:
    case AtomKind::kEqual: {
      if (!is_moderate(operands[0]) || !is_moderate(operands[1]))
        return emit_("torch::sym_ite", {truth(size), {int64_t{1}}, {int64_t{0}}}, size);
      // torch cannot reason about a comparison of what sym_ite gives.
      const Size gap = operands[1] - operands[0];
      return number(atom.kind == AtomKind::kLess ? min(max(gap, 0), 1) : 1 - min(max(gap, -gap), 1));
    }
    case AtomKind::kSelect: {
      // sym_ite cannot choose between a constant and a symbol.
      const ir::Range range = operands[0].range();
      const Size holds = range.min >= 0 && range.max <= 1 ? operands[0] : 1 - equal(operands[0], 0);
      const Size fails = 1 - holds;
      return emit_("_operator::add",
                   {apply("_operator::mul", holds, operands[1], select(holds, operands[1], 0)),
                    apply("_operator::mul", fails, operands[2], select(fails, operands[2], 0))},
                   size);
    }
    case AtomKind::kBroadcast:
      break;
  }
  // The largest, unless one is empty.
  Size largest = 1;
  Size least = 1;
  for (const Size& operand : operands) {
    largest = max(largest, operand);
    least = min(least, operand);
  }
  return number(largest * least);
}

}  // namespace ferrule::edge
