#pragma once

#include <map>
#include <set>

#include "ir/graph.h"

namespace ferrule::stream {

/// Evaluates sizes with one dimension at a given value.
class Substitution {
 public:
  Substitution(int dimension, int64_t value) : dimension_(dimension), value_(value) {}

  ir::Size operator()(const ir::Size& size);

 private:
  ir::Size of_atom(const ir::Atom& atom);

  int dimension_;
  int64_t value_;
  std::map<Digest, ir::Size> atoms_;
};

/// The length of the whole signal: a dimension, or the constant of a model that has a fixed window. Sizes are
/// read at one long length, and compared at another to see that they do not follow it.
class SignalLength {
 public:
  SignalLength(const ir::Size& length, int64_t reference, int64_t other);

  /// Notes a dimension that is computed from the length at run time.
  void add_dependent(const ir::Size& dimension) { dependent_.insert(dimension.as_dimension()->id); }

  bool affects(const ir::Size& size) const;
  bool affects(const ir::Shape& shape) const;
  /// Through its attributes or its outputs' shapes.
  bool affects(const ir::Node& node) const;

  /// At the reference length.
  ir::Size at_reference(const ir::Size& size) { return reference_(size); }
  /// Refuses a size that follows the length. `what` is the subject of that message.
  ir::Size settled(const ir::Size& size, std::string_view what);
  /// Also refuses one that follows any other dimension.
  int64_t number(const ir::Size& size, std::string_view what);

 private:
  std::set<int> dependent_;
  Substitution reference_;
  Substitution other_;
};

}  // namespace ferrule::stream
