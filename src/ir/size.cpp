// Polynomials: their canonical form, their arithmetic and their ranges.
#include "ir/size.h"

#include <algorithm>
#include <iterator>

#include "base/limits.h"
#include "ir/error.h"

namespace ferrule::ir {
namespace {

constexpr size_t kMaxTerms = 256;
/// A product of sums is multiplied out only up to this many terms.
constexpr size_t kMaxExpansion = 64;
/// A plan spends at least one level of kMaxSizeDepth on each level of atoms.
constexpr int kMaxAtomDepth = kMaxSizeDepth;

using Factor = std::shared_ptr<const Atom>;

bool factor_before(const Factor& a, const Factor& b) { return a->digest < b->digest; }

/// Graded lexicographic order, which multiplication preserves, as division needs.
bool leads(const Term& a, const Term& b) {
  if (a.factors.size() != b.factors.size()) return a.factors.size() > b.factors.size();
  return std::ranges::lexicographical_compare(a.factors, b.factors, factor_before);
}

int64_t add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (!checked_add(a, b, sum)) fail("a size is too large: {} + {} overflows", a, b);
  return sum;
}

int64_t multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (!checked_mul(a, b, product)) fail("a size is too large: {} * {} overflows", a, b);
  return product;
}

bool is_infinite(int64_t bound) { return bound == kInt64Min || bound == kInt64Max; }

int64_t multiply_bounds(int64_t a, int64_t b) {
  if (a == 0 || b == 0 || (!is_infinite(a) && !is_infinite(b))) return saturating_mul(a, b);
  return (a < 0) != (b < 0) ? kInt64Min : kInt64Max;
}

Range operator*(Range a, Range b) {
  const auto [least, most] = std::minmax({multiply_bounds(a.min, b.min), multiply_bounds(a.min, b.max),
                                          multiply_bounds(a.max, b.min), multiply_bounds(a.max, b.max)});
  return {least, most};
}

Range operator+(Range a, Range b) {
  return {a.min == kInt64Min || b.min == kInt64Min ? kInt64Min : saturating_add(a.min, b.min),
          a.max == kInt64Max || b.max == kInt64Max ? kInt64Max : saturating_add(a.max, b.max)};
}

int64_t typical_value(const Atom& atom) {
  constexpr int64_t kMiddling = 256;
  const auto operand = [&](size_t index) { return atom.operands[index].typical(); };
  switch (atom.kind) {
    case AtomKind::kDimension:
      return atom.range.max != kInt64Max ? atom.range.max : std::max(atom.range.min, kMiddling);
    case AtomKind::kFloorDiv:
      return ferrule::floor_div(operand(0), operand(1));
    case AtomKind::kMin:
      return std::min(operand(0), operand(1));
    case AtomKind::kLess:
      return operand(0) < operand(1) ? 1 : 0;
    case AtomKind::kEqual:
      return operand(0) == operand(1) ? 1 : 0;
    case AtomKind::kSelect:
      return operand(operand(0) != 0 ? 1 : 2);
    default:
      return std::max(operand(0), operand(1));
  }
}

size_t term_count(const Size& size) { return size.terms().size() + (size.constant() != 0 ? 1 : 0); }

/// The same value, closed to arithmetic.
Size as_one_atom(const Size& size) { return Size(Atom{AtomKind::kMin, {size, size}, {}, size.range()}); }

/// With the constant as a last term that has no factors.
std::vector<Term> all_terms(const Size& size) {
  std::vector<Term> terms = size.terms();
  if (size.constant() != 0) terms.push_back({size.constant(), {}});
  return terms;
}

}  // namespace

struct Size::Sum {
  std::vector<Term> terms;
  Digest digest;
  Range range{0, 0};
  int depth = 0;
  int64_t typical = 0;
};

Size::Size(const Dimension& dimension) : Size(Atom{AtomKind::kDimension, {}, dimension, dimension.range}) {}

Size::Size(Atom atom) {
  if (atom.range.min == atom.range.max && atom.kind != AtomKind::kDimension) {
    constant_ = atom.range.min;
    return;
  }
  std::vector<uint64_t> words{static_cast<uint64_t>(atom.kind), static_cast<uint64_t>(atom.dimension.id)};
  for (const Size& operand : atom.operands) {
    const Digest digest = operand.digest();
    words.insert(words.end(), {digest.low, digest.high});
    atom.depth = std::max(atom.depth, operand.depth() + 1);
  }
  if (atom.depth > kMaxAtomDepth)
    unsupported("a size's formula is nested too deeply: fix the input sizes with --shape");
  atom.digest = Digest::of(words);
  atom.typical = typical_value(atom);
  *this = Size({Term{1, {std::make_shared<const Atom>(std::move(atom))}}}, 0);
}

Size::Size(std::vector<Term> terms, int64_t constant) : constant_(constant) {
  std::ranges::sort(terms, leads);
  Sum sum;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      constant_ = add(constant_, term.coefficient);
    } else if (!sum.terms.empty() && !leads(sum.terms.back(), term)) {
      sum.terms.back().coefficient = add(sum.terms.back().coefficient, term.coefficient);
    } else {
      sum.terms.push_back(std::move(term));
    }
  }
  std::erase_if(sum.terms, [](const Term& term) { return term.coefficient == 0; });
  if (sum.terms.empty()) return;
  if (sum.terms.size() > kMaxTerms || sum.terms.front().factors.size() > kMaxTerms) {
    unsupported("a size's formula is too long: fix the input sizes with --shape");
  }

  std::vector<uint64_t> words;
  for (const Term& term : sum.terms) {
    words.insert(words.end(), {static_cast<uint64_t>(term.coefficient), term.factors.size()});
    Range range{term.coefficient, term.coefficient};
    int64_t typical = term.coefficient;
    for (const Factor& factor : term.factors) {
      words.insert(words.end(), {factor->digest.low, factor->digest.high});
      range = range * factor->range;
      typical = saturating_mul(typical, factor->typical);
      sum.depth = std::max(sum.depth, factor->depth);
    }
    sum.range = sum.range + range;
    sum.typical = saturating_add(sum.typical, typical);
  }
  sum.digest = Digest::of(words);
  sum_ = std::make_shared<const Sum>(std::move(sum));
}

const std::vector<Term>& Size::terms() const {
  static const std::vector<Term> none;
  return sum_ ? sum_->terms : none;
}

const Atom* Size::as_atom() const {
  if (constant_ != 0 || terms().size() != 1) return nullptr;
  const Term& term = terms().front();
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors.front().get() : nullptr;
}

const Dimension* Size::as_dimension() const {
  const Atom* atom = as_atom();
  return atom != nullptr && atom->kind == AtomKind::kDimension ? &atom->dimension : nullptr;
}

Range Size::range() const {
  return sum_ ? sum_->range + Range{constant_, constant_} : Range{constant_, constant_};
}

int64_t Size::typical() const { return saturating_add(sum_ ? sum_->typical : 0, constant_); }

int Size::depth() const { return sum_ ? sum_->depth : 0; }

Digest Size::terms_digest() const { return sum_ ? sum_->digest : Digest{}; }

Digest Size::digest() const {
  const Digest terms = terms_digest();
  return {terms.low + static_cast<uint64_t>(constant_), terms.high};
}

Size operator+(const Size& a, const Size& b) {
  if (a.is_constant() || b.is_constant()) {
    Size sum = a.is_constant() ? b : a;
    sum.constant_ = add(a.constant_, b.constant_);
    return sum;
  }
  std::vector<Term> terms = a.terms();
  terms.insert(terms.end(), b.terms().begin(), b.terms().end());
  return {std::move(terms), add(a.constant_, b.constant_)};
}

Size operator-(const Size& a) { return a * -1; }

Size operator-(const Size& a, const Size& b) { return a + -b; }

Size operator*(const Size& a, const Size& b) {
  if (a.is_constant() && b.is_constant()) return multiply(a.constant(), b.constant());
  if (a == 1) return b;
  if (b == 1) return a;
  if (std::min(term_count(a), term_count(b)) > 1 && term_count(a) * term_count(b) > kMaxExpansion) {
    return term_count(a) > term_count(b) ? as_one_atom(a) * b : a * as_one_atom(b);
  }
  std::vector<Term> terms;
  const std::vector<Term> right_terms = all_terms(b);
  for (const Term& left : all_terms(a)) {
    for (const Term& right : right_terms) {
      Term& term = terms.emplace_back(Term{multiply(left.coefficient, right.coefficient), {}});
      std::ranges::merge(left.factors, right.factors, std::back_inserter(term.factors), factor_before);
    }
  }
  return {std::move(terms), 0};
}

std::optional<Size> divide_exactly(const Size& a, const Size& b) {
  if (b == 0) return std::nullopt;
  if (b == -1) return -a;
  if (a.is_constant() && b.is_constant()) {
    return a.constant() % b.constant() == 0 ? std::optional<Size>(a.constant() / b.constant()) : std::nullopt;
  }
  const Term divisor = all_terms(b).front();
  Size quotient;
  for (Size rest = a; rest != 0;) {
    const Term leading = all_terms(rest).front();
    if (leading.coefficient == kInt64Min || leading.coefficient % divisor.coefficient != 0 ||
        !std::ranges::includes(leading.factors, divisor.factors, factor_before)) {
      return std::nullopt;
    }
    Term term{leading.coefficient / divisor.coefficient, {}};
    std::ranges::set_difference(leading.factors, divisor.factors, std::back_inserter(term.factors),
                                factor_before);
    const Size part({std::move(term)}, 0);
    quotient = quotient + part;
    rest = rest - part * b;
  }
  return quotient;
}

Size product(const Shape& extents) {
  if (std::ranges::find(extents, Size(0)) != extents.end()) return 0;
  Size result = 1;
  for (const Size& extent : extents) result = result * extent;
  return result;
}

Shape to_shape(const std::vector<int64_t>& extents) { return {extents.begin(), extents.end()}; }

std::optional<std::vector<int64_t>> constant_extents(const Shape& shape) {
  std::vector<int64_t> extents;
  for (const Size& extent : shape) {
    if (!extent.is_constant()) return std::nullopt;
    extents.push_back(extent.constant());
  }
  return extents;
}

}  // namespace ferrule::ir
