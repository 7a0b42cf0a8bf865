// The functions that make atoms, each of which first tries to do without.
#include <algorithm>
#include <numeric>
#include <set>

#include "ir/size.h"

namespace ferrule::ir {
namespace {

Size atom(AtomKind kind, std::vector<Size> operands, Range range) {
  return Size(Atom{kind, std::move(operands), {}, range});
}

Size symmetric_atom(AtomKind kind, const Size& a, const Size& b, Range range) {
  return b.digest() < a.digest() ? atom(kind, {b, a}, range) : atom(kind, {a, b}, range);
}

bool prove_nonnegative(const Size& size, int effort);

/// Tries to prove coefficient * atom + rest >= 0 from what the atom is made of.
bool prove_through(const Atom& atom, int64_t coefficient, const Size& rest, int effort) {
  const auto holds_for = [&](const Size& operand) {
    return prove_nonnegative(coefficient * operand + rest, effort);
  };
  if (atom.kind == AtomKind::kMin || atom.kind == AtomKind::kMax) {
    const bool one_is_enough = (atom.kind == AtomKind::kMax) == (coefficient > 0);
    return one_is_enough ? std::ranges::any_of(atom.operands, holds_for)
                         : std::ranges::all_of(atom.operands, holds_for);
  }
  if (atom.kind != AtomKind::kFloorDiv || !atom.operands[1].is_constant()) return false;
  // (x - d + 1) / d <= floor(x / d) <= x / d, and an integer above -1 is not negative.
  const Size& divisor = atom.operands[1];
  const Size nearest = coefficient > 0 ? atom.operands[0] - divisor + 1 : atom.operands[0];
  return prove_nonnegative(coefficient * nearest + divisor * rest + divisor - 1, effort);
}

bool prove_nonnegative(const Size& size, int effort) {
  const Range range = size.range();
  if (range.min >= 0) return true;
  if (range.max < 0 || effort == 0 || !is_moderate(size) || size.terms().size() > 4) return false;
  return std::ranges::any_of(size.terms(), [&](const Term& term) {
    const Atom& first = *term.factors.front();
    return term.factors.size() == 1 && !first.operands.empty() &&
           std::ranges::all_of(first.operands, is_moderate) &&
           prove_through(first, term.coefficient, size - Size({term}, 0), effort - 1);
  });
}

/// Whether a + gap <= b can be shown.
bool is_below(const Size& a, const Size& b, int64_t gap) {
  const int64_t most = a.range().max;
  if (gap == 0 && (a == b || b == kInt64Max || a == kInt64Min)) return true;
  if (most != kInt64Max && most + gap <= b.range().min) return true;
  return is_moderate(a) && is_moderate(b) && is_nonnegative(b - a - gap);
}

int64_t divide_bound(int64_t bound, int64_t divisor) {
  return bound == kInt64Min || bound == kInt64Max ? bound : ferrule::floor_div(bound, divisor);
}

Size floor_div_by_constant(const Size& a, int64_t divisor) {
  std::vector<Term> whole;
  std::vector<Term> rest;
  int64_t common = divisor;
  for (Term term : a.terms()) {
    if (term.coefficient % divisor == 0) {
      term.coefficient /= divisor;
      whole.push_back(std::move(term));
    } else {
      common = std::gcd(common, term.coefficient % divisor);
      rest.push_back(std::move(term));
    }
  }
  const Size quotient(std::move(whole), ferrule::floor_div(a.constant(), divisor));
  if (rest.empty()) return quotient;

  const int64_t remainder = (a.constant() % divisor + (a.constant() % divisor < 0 ? divisor : 0)) / common;
  for (Term& term : rest) term.coefficient /= common;
  divisor /= common;
  const Size variable(std::move(rest), 0);
  const Atom* inner = variable.as_atom();
  if (inner != nullptr && inner->kind == AtomKind::kFloorDiv && inner->operands[1].is_constant()) {
    return quotient +
           floor_div(inner->operands[0] + remainder * inner->operands[1], divisor * inner->operands[1]);
  }
  const Size dividend = variable + remainder;
  const Range range = dividend.range();
  return quotient + atom(AtomKind::kFloorDiv, {dividend, divisor},
                         {divide_bound(range.min, divisor), divide_bound(range.max, divisor)});
}

/// Whether `part` is min(whole, c) with c > 1. The two then broadcast only where they are equal.
bool is_capped(const Size& part, const Size& whole) {
  const Atom* capped = part.as_atom();
  if (capped == nullptr || capped->kind != AtomKind::kMin) return false;
  const size_t other = capped->operands[0] == whole ? 1 : 0;
  return capped->operands[1 - other] == whole && capped->operands[other].range().min > 1;
}

void collect(const Size& size, std::vector<Dimension>& dimensions, std::set<Digest>& seen) {
  for (const Term& term : size.terms()) {
    for (const auto& factor : term.factors) {
      if (!seen.insert(factor->digest).second) continue;
      for (const Size& operand : factor->operands) collect(operand, dimensions, seen);
      if (factor->kind == AtomKind::kDimension &&
          std::ranges::find(dimensions, factor->dimension.id, &Dimension::id) == dimensions.end()) {
        dimensions.push_back(factor->dimension);
      }
    }
  }
}

}  // namespace

bool is_moderate(const Size& size) {
  const auto moderate = [](int64_t number) { return number > -(1 << 30) && number < (1 << 30); };
  return moderate(size.constant()) && std::ranges::all_of(size.terms(), moderate, &Term::coefficient);
}

bool is_nonnegative(const Size& size) { return prove_nonnegative(size, 3); }

Size floor_div(const Size& a, const Size& b) {
  if (b.is_constant()) {
    if (a.is_constant() || b == 0) return ferrule::floor_div(a.constant(), b.constant());
    return b.constant() < 0 ? floor_div(-a, -b) : floor_div_by_constant(a, b.constant());
  }
  if (auto quotient = divide_exactly(a, b)) return *quotient;
  Range range;
  if (is_nonnegative(a) && is_nonnegative(b))
    range = {0, divide_bound(a.range().max, std::max<int64_t>(b.range().min, 1))};
  return atom(AtomKind::kFloorDiv, {a, b}, range);
}

Size ceil_div(const Size& a, const Size& b) {
  return b.range().min > 0 ? floor_div(a + b - 1, b) : -floor_div(-a, b);
}

Size min(const Size& a, const Size& b) {
  if (is_below(a, b, 0)) return a;
  if (is_below(b, a, 0)) return b;
  return symmetric_atom(AtomKind::kMin, a, b,
                        {std::min(a.range().min, b.range().min), std::min(a.range().max, b.range().max)});
}

Size max(const Size& a, const Size& b) {
  if (is_below(a, b, 0)) return b;
  if (is_below(b, a, 0)) return a;
  return symmetric_atom(AtomKind::kMax, a, b,
                        {std::max(a.range().min, b.range().min), std::max(a.range().max, b.range().max)});
}

Size less(const Size& a, const Size& b) {
  if (is_below(b, a, 0)) return 0;
  if (is_below(a, b, 1)) return 1;
  return atom(AtomKind::kLess, {a, b}, {0, 1});
}

Size less_equal(const Size& a, const Size& b) { return 1 - less(b, a); }

Size equal(const Size& a, const Size& b) {
  if (a == b) return 1;
  if (is_below(a, b, 1) || is_below(b, a, 1)) return 0;
  return symmetric_atom(AtomKind::kEqual, a, b, {0, 1});
}

Size either(const Size& a, const Size& b) { return max(a, b); }

Size select(const Size& condition, const Size& a, const Size& b) {
  if (condition == 0) return b;
  if (a == b || condition.is_constant() || condition.range().min > 0) return a;
  return atom(AtomKind::kSelect, {condition, a, b},
              {std::min(a.range().min, b.range().min), std::max(a.range().max, b.range().max)});
}

Size broadcast_extent(const Size& a, const Size& b) {
  const auto is_never_one = [](const Size& size) { return size.range().min > 1 || size == 0; };
  if (a == b || b == 1) return a;
  if (a == 1 || b.is_constant()) return b;
  if (is_never_one(a) || is_capped(b, a)) return a;
  if (is_never_one(b) || is_capped(a, b)) return b;

  // A flat set, so that the result does not depend on the order in which extents meet, or how often.
  std::vector<Size> members;
  Range range{1, 0};
  for (const Size* size : {&a, &b}) {
    const Atom* set = size->as_atom();
    const bool is_set = set != nullptr && set->kind == AtomKind::kBroadcast;
    for (const Size& member : is_set ? set->operands : Shape{*size}) {
      if (std::ranges::find(members, member) == members.end()) members.push_back(member);
    }
    range = {std::min(range.min, std::max<int64_t>(size->range().min, 0)),
             std::max(range.max, size->range().max)};
  }
  std::ranges::sort(members, {}, &Size::digest);
  return atom(AtomKind::kBroadcast, std::move(members), range);
}

void collect_dimensions(const Size& size, std::vector<Dimension>& dimensions) {
  std::set<Digest> seen;
  collect(size, dimensions, seen);
}

}  // namespace ferrule::ir
