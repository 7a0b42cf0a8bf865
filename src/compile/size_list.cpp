#include "compile/size_list.h"

#include <algorithm>

#include "base/limits.h"
#include "ir/error.h"

namespace ferrule {

int SizeList::add(const ir::Size& size) {
  if (const auto found = sizes_.find(size.digest()); found != sizes_.end()) return found->second;
  int index = 0;
  if (size.is_constant()) {
    index = append(fb::SizeOp::Constant, -1);
  } else {
    std::vector<int> terms;
    for (const ir::Term& term : size.terms()) {
      std::vector<int> factors;
      if (term.coefficient != 1) factors.push_back(add(ir::Size(term.coefficient)));
      for (const auto& factor : term.factors) factors.push_back(add(*factor));
      terms.push_back(combine(fb::SizeOp::Mul, factors));
    }
    if (size.constant() != 0) terms.push_back(add(ir::Size(size.constant())));
    index = combine(fb::SizeOp::Add, terms);
  }
  fb::Size& entry = method_.sizes[static_cast<size_t>(index)];
  entry = {entry.op(), entry.a(), entry.b(), entry.c(), size.range().min, size.range().max};
  return sizes_[size.digest()] = index;
}

std::vector<int> SizeList::add(const ir::Shape& sizes) {
  std::vector<int> indices;
  for (const ir::Size& size : sizes) indices.push_back(add(size));
  return indices;
}

int SizeList::add(const ir::Dimension& dimension) {
  const auto [entry, is_new] =
      dimensions_.try_emplace(dimension.id, static_cast<int>(method_.dimensions.size()));
  if (is_new) {
    fb::DimensionT& stored = *method_.dimensions.emplace_back(std::make_unique<fb::DimensionT>());
    stored.name = dimension.name;
    stored.min = dimension.range.min;
    stored.max = dimension.range.max;
  }
  return entry->second;
}

int SizeList::add(const ir::Atom& atom) {
  if (const auto found = atoms_.find(atom.digest); found != atoms_.end()) return found->second;
  const std::vector<int> operands = add(atom.operands);
  int index = 0;
  switch (atom.kind) {
    case ir::AtomKind::kDimension:
      index = append(fb::SizeOp::Dimension, add(atom.dimension));
      break;
    case ir::AtomKind::kFloorDiv:
      index = combine(fb::SizeOp::FloorDiv, operands);
      break;
    case ir::AtomKind::kMin:
      index = combine(fb::SizeOp::Min, operands);
      break;
    case ir::AtomKind::kMax:
      index = combine(fb::SizeOp::Max, operands);
      break;
    case ir::AtomKind::kLess:
      index = combine(fb::SizeOp::Less, operands);
      break;
    case ir::AtomKind::kEqual:
      index = combine(fb::SizeOp::Equal, operands);
      break;
    case ir::AtomKind::kSelect:
      index = append(fb::SizeOp::Select, operands[0], operands[1], operands[2]);
      break;
    case ir::AtomKind::kBroadcast:
      // The extents are 1 or equal, so this is 0 if one of them is, and else the largest.
      const int least = combine(fb::SizeOp::Min, operands);
      index = append(fb::SizeOp::Select, least, combine(fb::SizeOp::Max, operands), least);
  }
  return atoms_[atom.digest] = index;
}

int SizeList::append(fb::SizeOp op, int a, int b, int c) {
  int depth = 0;
  for (const int operand : {a, b, c}) {
    if (op != fb::SizeOp::Dimension && operand >= 0)
      depth = std::max(depth, depths_[static_cast<size_t>(operand)] + 1);
  }
  if (depth > kMaxSizeDepth)
    unsupported("a size's formula is nested too deeply: fix the input sizes with --shape");
  depths_.push_back(depth);
  method_.sizes.emplace_back(op, a, b, c, kInt64Min, kInt64Max);
  return static_cast<int>(method_.sizes.size()) - 1;
}

int SizeList::combine(fb::SizeOp op, std::span<const int> operands) {
  if (operands.size() == 1) return operands[0];
  const int left = combine(op, operands.first(operands.size() / 2));
  return append(op, left, combine(op, operands.subspan(operands.size() / 2)));
}

}  // namespace ferrule
