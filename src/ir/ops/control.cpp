#include "ir/ops/control.h"

#include <algorithm>

#include "ir/ops.h"

namespace ferrule::ir {
namespace {

Value as_condition(Value condition) {
  if (condition.dtype() != DType::kBool) fail("a condition must be bool, not {}", name_of(condition.dtype()));
  return reshape(condition, {});
}

struct Branch {
  Block block;
  /// Why it cannot be typed; empty if it can.
  std::string fault;
};

Branch build_branch(Builder& builder, const std::function<Values()>& body) {
  try {
    return {builder.region({}, body), {}};
  } catch (const Error& error) {
    if (error.code() != FERRULE_INVALID_ARGUMENT) throw;
    return {{}, error.what()};
  }
}

void require_same_kinds(const Values& a, const Values& b, std::string_view where) {
  if (a.size() != b.size()) fail("{} give {} and {} results", where, a.size(), b.size());
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i].dtype() != b[i].dtype())
      fail("{} give {} and {} as result {}", where, name_of(a[i].dtype()), name_of(b[i].dtype()), i);
  }
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i].rank() == b[i].rank()) continue;
    throw BranchRanksDiffer(fmt::format("{} give results of different ranks, {} and {}", where,
                                        to_string(a[i].shape()), to_string(b[i].shape())));
  }
}

}  // namespace

Values conditional(Value condition, const std::function<Values()>& then_branch,
                   const std::function<Values()>& else_branch) {
  Builder& builder = condition.builder();
  condition = as_condition(condition);
  if (const Tensor* known = condition.constant())
    return known->integers()[0] != 0 ? then_branch() : else_branch();

  Branch yes = build_branch(builder, then_branch);
  Branch no = build_branch(builder, else_branch);
  if (!yes.fault.empty() && !no.fault.empty()) fail("neither branch can run: {}", yes.fault);
  if (!yes.fault.empty() || !no.fault.empty()) {
    const Size holds = to_sizes(condition)[0];
    builder.require(yes.fault.empty() ? holds : 1 - holds,
                    "these inputs lead into a branch that cannot run: " + yes.fault + no.fault);
    const Block& taken = yes.fault.empty() ? yes.block : no.block;
    for (Node* node : taken.nodes) builder.keep(node);
    return taken.results;
  }

  require_same_kinds(yes.block.results, no.block.results, "the branches");
  auto op = std::make_shared<If>();
  for (size_t i = 0; i < yes.block.results.size(); ++i) {
    Type& type = op->types.emplace_back(yes.block.results[i].type());
    for (size_t axis = 0; axis < type.shape.size(); ++axis) {
      const Range a = type.shape[axis].range();
      const Range b = no.block.results[i].shape()[axis].range();
      if (type.shape[axis] == no.block.results[i].shape()[axis]) continue;
      type.shape[axis] = op->new_dimensions.emplace_back(builder.graph().new_dimension(
          "", {std::max<int64_t>(std::min(a.min, b.min), 0), std::max(a.max, b.max)}));
    }
  }
  return builder.add(std::move(op), {condition}, {std::move(yes.block), std::move(no.block)});
}

Values loop(const Values& initial, const std::function<Values(const Values&)>& body) {
  Builder& builder = initial[0].builder();
  Values inputs = initial;
  inputs[0] = as_condition(inputs[0]);
  auto op = std::make_shared<Loop>();
  for (const Value input : inputs) op->types.push_back(input.type());

  for (;;) {
    Values carried;
    for (const Type& type : op->types) carried.push_back(builder.graph().new_value(type, nullptr));
    Block block = builder.region(carried, [&] {
      Values results = body(carried);
      if (!results.empty()) results[0] = as_condition(results[0]);
      return results;
    });
    require_same_kinds(carried, block.results, "a loop's first pass and its next");

    const size_t known = op->new_dimensions.size();
    for (size_t i = 0; i < carried.size(); ++i) {
      for (size_t axis = 0; axis < carried[i].shape().size(); ++axis) {
        Size& extent = op->types[i].shape[axis];
        if (extent == block.results[i].shape()[axis] || std::ranges::count(op->new_dimensions, extent) > 0)
          continue;
        extent = op->new_dimensions.emplace_back(builder.graph().new_dimension(""));
      }
    }
    if (op->new_dimensions.size() == known)
      return builder.add(std::move(op), std::move(inputs), {std::move(block)});
  }
}

}  // namespace ferrule::ir
