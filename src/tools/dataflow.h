// Which of a method's values are computed from which.
#pragma once

#include <vector>

#include "format/program_generated.h"

namespace ferrule::tools {

/// Follows whole buffers, so a value that shares a buffer seems to depend on all that the others do.
class Dataflow {
 public:
  explicit Dataflow(const fb::Method& method);

  /// For each buffer: whether it is computed from this one.
  std::vector<bool> reached_from(int buffer) const;
  /// How many steps of arithmetic lead to it, by the longest way.
  int depth(int buffer) const { return depths_.at(buffer); }
  /// Whether a recurrent layer starts from it, or ends in it, with at most copies between.
  bool starts_recurrence(int buffer) const { return starts_recurrence_.at(buffer); }
  bool ends_recurrence(int buffer) const { return ends_recurrence_.at(buffer); }

 private:
  /// For each buffer: those that its readers write.
  std::vector<std::vector<int>> successors_;
  std::vector<int> depths_;
  std::vector<bool> starts_recurrence_, ends_recurrence_;
};

}  // namespace ferrule::tools
