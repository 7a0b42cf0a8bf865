#include <algorithm>

#include "export/coreml/block_writer.h"

namespace ferrule::coreml {

Variable BlockWriter::arithmetic(std::string_view op, const Variable& a, const Variable& b, Element result) {
  return emit(op, {"", result, {1}}, {{"x", {a}}, {"y", {b}}});
}

Variable BlockWriter::scalar(const Variable& x) {
  return emit("squeeze", {"", x.element}, {{"x", {x}}, {"axes", {size(0)}}});
}

Variable BlockWriter::size(const ir::Size& size) {
  if (size.is_constant()) return integers({size.constant()}, {1});
  if (const Variable* known = find(&BlockWriter::sizes_, size.digest())) return *known;
  if (const ir::Atom* atom = size.as_atom()) return sizes_[size.digest()] = size_of_atom(*atom);
  const auto is_narrow = [](const ir::Term& term) { return fits_int32(term.coefficient); };
  if (!fits_int32(size.constant()) || !std::ranges::all_of(size.terms(), is_narrow))
    unsupported("Core ML's integers have 32 bits, which cannot hold the size {}",
                printable(size.to_string()));
  Variables terms;
  const auto combined = [&](std::string_view op, const Variables& parts) {
    Variable result = parts.front();
    for (const Variable& part : std::span(parts).subspan(1)) result = arithmetic(op, result, part);
    return result;
  };
  for (const ir::Term& term : size.terms()) {
    Variables factors;
    for (const auto& factor : term.factors) factors.push_back(this->size(ir::Size({{1, {factor}}}, 0)));
    if (term.coefficient != 1) factors.push_back(this->size(term.coefficient));
    terms.push_back(combined("mul", factors));
  }
  if (size.constant() != 0) terms.push_back(this->size(size.constant()));
  return sizes_[size.digest()] = combined("add", terms);
}

Variable BlockWriter::size_of_atom(const ir::Atom& atom) {
  Variables operands;
  for (const ir::Size& operand : atom.operands) operands.push_back(size(operand));
  const auto choose = [&](const Variable& holds, const Variable& a, const Variable& b) {
    return emit("select", {"", Element::kInt, {1}}, {{"cond", {holds}}, {"a", {a}}, {"b", {b}}});
  };
  switch (atom.kind) {
    case ir::AtomKind::kFloorDiv:
      return arithmetic("floor_div", operands[0], operands[1]);
    case ir::AtomKind::kMin:
      return arithmetic("minimum", operands[0], operands[1]);
    case ir::AtomKind::kMax:
      return arithmetic("maximum", operands[0], operands[1]);
    case ir::AtomKind::kLess:
      return converted(arithmetic("less", operands[0], operands[1], Element::kBool), Element::kInt);
    case ir::AtomKind::kEqual:
      return converted(arithmetic("equal", operands[0], operands[1], Element::kBool), Element::kInt);
    case ir::AtomKind::kSelect:
      return choose(arithmetic("not_equal", operands[0], size(0), Element::kBool), operands[1], operands[2]);
    case ir::AtomKind::kBroadcast: {
      Variable extent = operands[0];
      for (const Variable& other : std::span(operands).subspan(1))
        extent = choose(arithmetic("equal", extent, size(1), Element::kBool), other, extent);
      return extent;
    }
    case ir::AtomKind::kDimension:
      break;
  }
  const auto* source = find(&BlockWriter::dimensions_, atom.dimension.id);
  if (source == nullptr) unsupported("no input has an axis whose size is {}", in_quotes(atom.dimension.name));
  const Variable shape =
      emit("shape", {"", Element::kInt, {std::ssize(source->first.shape)}}, {{"x", {source->first}}});
  return emit("gather", {"", Element::kInt, {1}},
              {{"x", {shape}}, {"indices", {size(source->second)}}, {"axis", {integers({0}, {})}}});
}

Variable BlockWriter::size_vector(const ir::Shape& sizes) {
  if (const auto known = constant_extents(sizes)) return integers(*known, {std::ssize(sizes)});
  if (sizes.size() == 1) return size(sizes[0]);
  Variables elements;
  std::vector<uint64_t> words;
  for (const ir::Size& element : sizes) {
    elements.push_back(size(element));
    words.insert(words.end(), {element.digest().low, element.digest().high});
  }
  const Digest identity = Digest::of(words);
  if (const Variable* known = find(&BlockWriter::size_vectors_, identity)) return *known;
  return size_vectors_[identity] =
             emit("concat", {"", Element::kInt, {std::ssize(sizes)}},
                  {{"values", elements}, {"axis", {integers({0}, {})}}, {"interleave", {flag(false)}}});
}

}  // namespace ferrule::coreml
