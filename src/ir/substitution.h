#pragma once

#include <map>
#include <memory>

#include "ir/op.h"

namespace ferrule::ir {

/// Puts sizes in the place of dimensions, and simplifies.
class Substitution {
 public:
  Substitution() = default;
  Substitution(int dimension, const Size& value) { set(dimension, value); }

  void set(int dimension, const Size& value);

  Size operator()(const Size& size);
  Shape operator()(Shape shape);
  /// Refuses an operator that binds a dimension.
  std::shared_ptr<const Op> operator()(const Node& node);

 private:
  Size of_atom(const Atom& atom);

  std::map<int, Size> values_;
  std::map<Digest, Size> atoms_;
};

/// False if `dimension` is a constant.
bool depends_on(const Size& size, const Size& dimension);
bool depends_on(const Shape& shape, const Size& dimension);

}  // namespace ferrule::ir
