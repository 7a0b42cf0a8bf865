#pragma once

#include <set>

#include "ir/substitution.h"

namespace ferrule::stream {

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
  /// Also refuses one that follows any other dimension, or that is too large to compute with freely.
  int64_t number(const ir::Size& size, std::string_view what);

 private:
  std::set<int> dependent_;
  ir::Substitution reference_;
  ir::Substitution other_;
};

}  // namespace ferrule::stream
