#include "import/onnx/ops/control.h"

#include "import/onnx/ops/common.h"
#include "import/onnx/schedule.h"
#include "ir/ops/control.h"

namespace ferrule::onnx {
namespace {

Value identity(Node& n) { return n.input(0); }

Values if_op(Node& n) {
  return build_if(n, [&](std::string_view branch) { return n.run(branch); });
}

constexpr Operator kControlRows[] = {
    {"Identity", 1, identity},
    {"If", 1, if_op},
};

}  // namespace

Values build_if(Node& n, const std::function<Values(std::string_view branch)>& build_branch) {
  for (const std::string_view branch : {"then_branch", "else_branch"}) {
    const size_t count = n.subgraph(branch).results.size();
    if (count != n.output_count())
      fail("it has {} outputs, but its {} has {}", n.output_count(), branch, count);
  }
  const Value condition = scalar_of(n.input(0), "the condition");
  if (condition.dtype() != DType::kBool)
    fail("the condition must be bool, not {}", name_of(condition.dtype()));
  return conditional(
      condition, [&] { return build_branch("then_branch"); }, [&] { return build_branch("else_branch"); });
}

extern constexpr Family kControlFamily{"Control flow", kControlRows};

}  // namespace ferrule::onnx
