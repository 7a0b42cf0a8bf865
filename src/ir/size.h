// Integers that are known as formulas over named dimensions.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/checked.h"
#include "ir/digest.h"

namespace ferrule::ir {

/// Both ends are included. The ends of int64 mean that there is no bound.
struct Range {
  int64_t min = kInt64Min;
  int64_t max = kInt64Max;
};

struct Dimension {
  /// Unique within its graph.
  int id = 0;
  std::string name;
  Range range;
};

struct Atom;

/// A coefficient times a product of atoms.
struct Term {
  int64_t coefficient = 1;
  std::vector<std::shared_ptr<const Atom>> factors;
};

/// A polynomial over atoms, in a canonical form: sizes that compare equal are equal. Ones that do not may
/// still be equal at run time.
class Size {
 public:
  Size(int64_t constant = 0)
      : constant_(constant) {}  // NOLINT(google-explicit-constructor): 2 * n reads best.
  explicit Size(const Dimension& dimension);
  explicit Size(Atom atom);
  Size(std::vector<Term> terms, int64_t constant);

  bool is_constant() const { return sum_ == nullptr; }
  /// The constant term, which is the value if is_constant().
  int64_t constant() const { return constant_; }
  /// The others, leading term first.
  const std::vector<Term>& terms() const;
  /// Null unless the size is exactly one atom, or one dimension.
  const Atom* as_atom() const;
  const Dimension* as_dimension() const;

  Range range() const;
  /// Its value with each dimension at its bound, or at a middling size: for choices that affect only speed.
  int64_t typical() const;
  int depth() const;
  /// Of the terms alone, and of the whole.
  Digest terms_digest() const;
  Digest digest() const;
  std::string to_string() const;

  friend bool operator==(const Size& a, const Size& b) {
    return a.constant_ == b.constant_ && (a.sum_ == b.sum_ || a.terms_digest() == b.terms_digest());
  }
  friend Size operator+(const Size& a, const Size& b);

 private:
  struct Sum;

  std::shared_ptr<const Sum> sum_;
  int64_t constant_ = 0;
};

enum class AtomKind : uint8_t { kDimension, kFloorDiv, kMin, kMax, kLess, kEqual, kSelect, kBroadcast };

/// What a polynomial cannot express. The functions below make them.
struct Atom {
  AtomKind kind = AtomKind::kDimension;
  std::vector<Size> operands;
  Dimension dimension;
  Range range;
  Digest digest;
  int depth = 0;
  int64_t typical = 0;
};

Size operator-(const Size& a);
Size operator-(const Size& a, const Size& b);
Size operator*(const Size& a, const Size& b);

/// The quotient, if `b` divides `a` as a polynomial.
std::optional<Size> divide_exactly(const Size& a, const Size& b);
/// The caller sees to it that `b` is not 0.
Size floor_div(const Size& a, const Size& b);
Size ceil_div(const Size& a, const Size& b);
Size min(const Size& a, const Size& b);
Size max(const Size& a, const Size& b);

/// Conditions are 1 or 0.
Size less(const Size& a, const Size& b);
Size less_equal(const Size& a, const Size& b);
Size equal(const Size& a, const Size& b);
Size either(const Size& a, const Size& b);
Size select(const Size& condition, const Size& a, const Size& b);

/// The extent that two broadcast to, given that they do.
Size broadcast_extent(const Size& a, const Size& b);

/// Whether its numbers are small enough to compute with freely. Exporters write "to the end" as the largest
/// int64.
bool is_moderate(const Size& size);

/// False if it is negative or cannot be shown not to be.
bool is_nonnegative(const Size& size);

/// Adds the dimensions that `size` depends on, each once.
void collect_dimensions(const Size& size, std::vector<Dimension>& dimensions);

using Shape = std::vector<Size>;

Size product(const Shape& extents);
Shape to_shape(const std::vector<int64_t>& extents);
/// The extents, if all are constant.
std::optional<std::vector<int64_t>> constant_extents(const Shape& shape);
/// As [batch, 3, 224].
std::string to_string(const Shape& shape);

}  // namespace ferrule::ir

template <>
struct fmt::formatter<ferrule::ir::Size> {
  static constexpr auto parse(format_parse_context& context) { return context.begin(); }
  static auto format(const ferrule::ir::Size& size, format_context& context) {
    return fmt::format_to(context.out(), "{}", size.to_string());
  }
};
