// Whether reshape, contiguous and the like share their argument's memory depends on its strides. An exported
// graph records the answer; a graph made by hand has to work it out.
#pragma once

#include <map>
#include <set>
#include <string>

#include "builder/inference.h"

namespace ferrule::aten {

/// Inputs are row-major, and so is what an operator makes of row-major tensors. Any other result has strides
/// that only torch's kernel knows, so what rests on them is refused.
class Aliases {
 public:
  /// Runs the node, having set `copies`. If that fails, nothing here has changed.
  void run(Node& node, Inference& inference);

  /// The name for a tensor from now on, which differs once an operator such as squeeze_ has changed its
  /// shape.
  const std::string& current_name(const std::string& name) const;

 private:
  enum class Sharing : uint8_t { kAsDeclared, kCopies, kUnknown };

  Sharing sharing_of(const Node& node, const std::string& base, Inference& inference) const;
  void require_certain(const Node& node, const std::string& base) const;
  bool has_plain_result(const Node& node, const Inference& inference) const;

  /// By value, where it is another: the one whose memory it lies in; and the first name of the same tensor.
  std::map<std::string, std::string> owners_;
  std::map<std::string, std::string> first_names_;
  /// By first name.
  std::map<std::string, std::string> reshaped_names_;
  /// Owners that may not be row-major in torch.
  std::set<std::string> of_unknown_strides_;
  /// By owner: a node that may or may not have copied it.
  std::map<std::string, std::string> possible_copies_;
};

}  // namespace ferrule::aten
