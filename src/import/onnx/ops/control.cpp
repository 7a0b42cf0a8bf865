#include "import/onnx/ops/control.h"

#include "import/onnx/ops/common.h"
#include "import/onnx/regions.h"
#include "import/onnx/schedule.h"

namespace ferrule::onnx {
namespace {

Items identity(Node& n) { return {n.item(0)}; }

Items if_op(Node& n) {
  return build_if(n, [&](std::string_view branch) { return n.run(branch); });
}

constexpr Operator kControlRows[] = {
    {"Identity", 1, identity},
    {"If", 1, if_op},
};

}  // namespace

Value condition_of(Value x) {
  if (x.dtype() != DType::kBool) fail("the condition must be bool, not {}", name_of(x.dtype()));
  return scalar_of(x, "the condition");
}

Items build_if(Node& n, const std::function<Items(std::string_view branch)>& build_branch) {
  for (const std::string_view branch : {"then_branch", "else_branch"}) {
    const size_t count = n.subgraph(branch).results.size();
    if (count != n.output_count())
      fail("it has {} outputs, but its {} has {}", n.output_count(), branch, count);
  }
  return choose_items(
      condition_of(n.input(0)), [&] { return build_branch("then_branch"); },
      [&] { return build_branch("else_branch"); });
}

extern constexpr Family kControlFamily{"Control flow", kControlRows};

}  // namespace ferrule::onnx
