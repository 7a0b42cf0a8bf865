// Delegates at run time, with a backend that takes matrix products, additions and tanh.
#include "support/inner_backend.h"

namespace ferrule::test {
namespace {

using namespace ir;
using ::testing::HasSubstr;

/// The CPU must run the ends. The middle is a recurrent cell, over a length that is a formula.
void build_stateful(Model& model) {
  const Size n = model.dimension("n");
  const Value x = model.input("x", {n, 4});
  const Value index = model.input("index", {1}, DType::kInt64);
  const Value hidden = model.input("hidden", {1, 4});
  const Value calls = model.input("calls", {1});
  const Value rows = concat({abs(x), x}, 0);
  const Value next = unary(
      matmul(reduce(ReduceKind::kMean, rows, {0}), model.noise({4, 4})) + matmul(hidden, model.noise({4, 4})),
      UnaryKind::kTanh);
  model.state(hidden, next);
  model.state(calls, calls - 1);
  model.output(gather(reshape(rows + next, {n, 8}), index, 1) * calls);
}

class Backend : public ::testing::TestWithParam<bool> {
 protected:
  Backend() { compiler_->keeps_state = GetParam(); }

  Program compile(const std::function<void(Model&)>& build, bool delegated) {
    Model model;
    build(model);
    return delegated ? runtime_.compile(model, {{compiler_}}) : model.compile();
  }

  std::shared_ptr<InnerCompiler> compiler_ =
      std::make_shared<InnerCompiler>("inner", InnerCompiler::Kinds{"matmul", "reshape", "add", "tanh"});
  InnerRuntime runtime_;
};

TEST_P(Backend, TakesTheMiddleOfAStatefulGraph) {
  ferrule::Instance split(compile(build_stateful, true));
  ferrule::Instance whole(compile(build_stateful, false));
  const size_t here = split.program().find_port(FERRULE_STATE, "hidden");
  const size_t there = whole.program().find_port(FERRULE_STATE, "hidden");
  for (int i = 0; i < 8; ++i) {
    if (i == 3) {
      split.set_state(here, view_of(noise({1, 4})));
      whole.set_state(there, view_of(noise({1, 4})));
    }
    if (i == 4) {
      const std::vector<std::byte> saved = split.save_state();
      call(split, {noise({2, 4}), integers({0})});
      split.restore_state(saved);
    }
    if (i == 6) {
      split.reset();
      whole.reset();
    }
    const std::vector<Tensor> inputs{noise({1 + i % 3, 4}, i), integers({i})};
    EXPECT_THAT(call(split, inputs), IsCloseTo(call(whole, inputs)));
    EXPECT_THAT(values_of(split.state(here)), IsCloseTo(values_of(whole.state(there))));
  }
  EXPECT_EQ(compiler_->states_taken, std::vector<size_t>{GetParam() ? 1U : 0U});
  EXPECT_EQ(runtime_.calls, 9);
}

TEST_P(Backend, AFailureAfterItHasMovedItsStateOnNeedsAReset) {
  ferrule::Instance instance(compile(build_stateful, true));
  const std::vector<Tensor> good{noise({2, 4}), integers({0})};
  EXPECT_THAT(error_of([&] { call(instance, {noise({2, 4}), integers({8})}); }), HasSubstr("index 8"));
  EXPECT_EQ(error_of([&] { call(instance, good); }),
            GetParam() ? R"(a failed call has left the state "hidden" unknown: reset it or set it)" : "");
  EXPECT_EQ(error_of([&] { instance.save_state(); }).empty(), !GetParam());
  instance.reset();
  EXPECT_EQ(error_of([&] { call(instance, good); }), "");
}

TEST_P(Backend, IsSplitWhereOneSubgraphWouldMakeACycle) {
  const auto build = [](Model& model) {
    const Value inside = unary(model.input("x", {3}), UnaryKind::kTanh);
    model.output(inside + exp(inside));
  };
  ferrule::Instance split(compile(build, true));
  ferrule::Instance whole(compile(build, false));
  EXPECT_THAT(call(split, {noise({3})}), IsCloseTo(call(whole, {noise({3})})));
  EXPECT_EQ(runtime_.calls, 2);
}

TEST_P(Backend, MustBeRegisteredToLoad) {
  const Program program = compile(build_stateful, true);
  EXPECT_THAT(error_of([&] { Program::load_memory(program.bytes()); }),
              HasSubstr(R"(needs the backend "inner")"));
}

INSTANTIATE_TEST_SUITE_P(HoldingStateOrNot, Backend, ::testing::Bool());

}  // namespace
}  // namespace ferrule::test
