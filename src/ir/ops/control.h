// Operators with regions.
#pragma once

#include <functional>

#include "ir/error.h"
#include "ir/op.h"

namespace ferrule::ir {

/// Input: one bool. Runs region 0 if it holds and region 1 if not, and gives that region's results. Where
/// their extents differ, the output's is a new dimension.
struct If final : Op {
  std::vector<Type> types;
  Shape new_dimensions;

  std::string_view name() const override { return "if"; }
  std::vector<Type> infer(const Values& /*inputs*/, Builder& /*builder*/) const override { return types; }
  bool has_effect() const override { return !new_dimensions.empty(); }
};

/// Carries values round its region for as long as the first, one bool, holds. The inputs start them, the
/// region takes and returns them, and the outputs are their last. An extent that changes is a new dimension.
struct Loop final : Op {
  std::vector<Type> types;
  Shape new_dimensions;

  std::string_view name() const override { return "loop"; }
  std::vector<Type> infer(const Values& /*inputs*/, Builder& /*builder*/) const override { return types; }
  bool has_effect() const override { return !new_dimensions.empty(); }
};

/// Both branches can be typed, but a result's rank differs between them.
class BranchRanksDiffer : public Error {
 public:
  explicit BranchRanksDiffer(const std::string& message) : Error(message, FERRULE_UNSUPPORTED) {}
};

/// Builds only the branch that is taken, if the condition is known. A branch that fail()s becomes a check
/// that it is not taken; if both do, so does this. Throws BranchRanksDiffer, and then has added nothing.
Values conditional(Value condition, const std::function<Values()>& then_branch,
                   const std::function<Values()>& else_branch);

/// `body` may be called several times, until the carried values' shapes are general enough.
Values loop(const Values& initial, const std::function<Values(const Values&)>& body);

}  // namespace ferrule::ir
