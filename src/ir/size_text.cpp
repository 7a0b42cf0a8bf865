#include <string>

#include "ir/error.h"
#include "ir/size.h"

namespace ferrule::ir {
namespace {

/// Formulas share their parts, so written out in full one can be exponentially long.
constexpr size_t kLongest = 200;

void write(const Size& size, std::string& text);

void write(const Atom& atom, std::string& text) {
  constexpr const char* kNames[] = {"", "div", "min", "max", "less", "equal", "select", "broadcast"};
  if (atom.kind == AtomKind::kDimension) {
    text += printable(atom.dimension.name);
    return;
  }
  text += kNames[static_cast<size_t>(atom.kind)];
  for (size_t i = 0; i < atom.operands.size(); ++i) {
    text += i == 0 ? "(" : ", ";
    write(atom.operands[i], text);
  }
  text += ')';
}

void write(const Size& size, std::string& text) {
  if (text.size() > kLongest) {
    text += "...";
    return;
  }
  const size_t start = text.size();
  const auto signed_number = [&](int64_t number) {
    const std::string digits = std::to_string(number);
    if (text.size() == start) return digits;
    return number < 0 ? " - " + digits.substr(1) : " + " + digits;
  };
  for (const Term& term : size.terms()) {
    text += signed_number(term.coefficient);
    const bool is_unit = term.coefficient == 1 || term.coefficient == -1;
    if (is_unit) text.pop_back();
    for (size_t i = 0; i < term.factors.size(); ++i) {
      if (i > 0 || !is_unit) text += '*';
      write(*term.factors[i], text);
    }
  }
  if (size.constant() != 0 || size.is_constant()) text += signed_number(size.constant());
}

}  // namespace

std::string Size::to_string() const {
  std::string text;
  write(*this, text);
  return text;
}

std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (size_t axis = 0; axis < shape.size(); ++axis) text += (axis > 0 ? ", " : "") + shape[axis].to_string();
  return text + "]";
}

}  // namespace ferrule::ir
