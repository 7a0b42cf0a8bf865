// A backend from outside the project: it takes matrix products, additions and tanh, and runs them as a
// program of its own, as a runtime on another processor would.
#include "runtime/backend.h"
#include "support/graphs.h"

namespace ferrule::test {
namespace {

using namespace ir;
using ::testing::HasSubstr;

class InnerCompiler final : public CompileBackend {
 public:
  explicit InnerCompiler(bool holds_state) : holds_state_(holds_state) {}

  std::string name() const override { return "inner"; }
  bool holds_state() const override { return holds_state_; }

  std::optional<std::string> refusal(const Node& node) const override {
    const std::string kind = node.op->attributes();
    if (node.as<MatMul>() != nullptr || node.as<Reshape>() != nullptr || kind == "add" || kind == "tanh")
      return std::nullopt;
    return "it is not on the list";
  }

  std::vector<std::byte> compile(Graph& subgraph) const override {
    states_taken.push_back(subgraph.states.size());
    Draft draft;
    add_method(subgraph, {}, draft);
    const Program program = load_draft(std::move(draft), nullptr);
    return {program.bytes().begin(), program.bytes().end()};
  }

  /// One entry for each subgraph.
  mutable std::vector<size_t> states_taken;

 private:
  bool holds_state_;
};

bool attempt(Status& status, const std::function<void()>& body) {
  const std::string error = error_of(body);
  return error.empty() || status.fail(FERRULE_INVALID_ARGUMENT, error);
}

class InnerInstance final : public DelegateInstance {
 public:
  InnerInstance(const Program& program, int& calls) : instance_(program), calls_(calls) {}

  bool prepare(std::span<const ferrule_tensor> inputs, std::span<ferrule_tensor> outputs,
               Status& status) override {
    return attempt(status, [&] {
      instance_.prepare(inputs);
      for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = instance_.output(i);
    });
  }
  bool execute(std::span<const ferrule_tensor> inputs, std::span<const ferrule_buffer> outputs,
               Status& status) override {
    ++calls_;
    return attempt(status, [&] { instance_.run(inputs, outputs); });
  }
  bool get_state(size_t slot, ferrule_tensor& value, Status& status) override {
    return attempt(status, [&] { value = instance_.state(slot); });
  }
  bool set_state(size_t slot, const ferrule_tensor& value, Status& status) override {
    return attempt(status, [&] { instance_.set_state(slot, value); });
  }
  bool reset(Status& status) override {
    return attempt(status, [&] { instance_.reset(); });
  }
  void release() override { delete this; }

 private:
  ferrule::Instance instance_;
  int& calls_;
};

class InnerProgram final : public DelegateProgram {
 public:
  InnerProgram(std::span<const std::byte> blob, int& calls)
      : program_(Program::load_memory(blob)), calls_(calls) {}

  std::unique_ptr<DelegateInstance, Release> create_instance(size_t /*threads*/,
                                                             Status& /*status*/) const override {
    return {new InnerInstance(program_, calls_), {}};
  }
  void release() override { delete this; }

 private:
  Program program_;
  int& calls_;
};

struct InnerRuntime final : ferrule_backend {
  const char* name() const override { return "inner"; }
  std::unique_ptr<DelegateProgram, Release> load(std::span<const std::byte> blob,
                                                 const Allocator& /*allocator*/,
                                                 Status& /*status*/) const override {
    return {new InnerProgram(blob, calls), {}};
  }

  mutable int calls = 0;
};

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
  Backend() : compiler_(GetParam()) {}

  Program compile(const std::function<void(Model&)>& build, bool delegated) {
    Model model;
    build(model);
    const ferrule_backend* const backends[] = {&runtime_};
    ferrule_load_options options{sizeof(options)};
    options.backends = backends;
    options.backend_count = 1;
    return delegated ? model.compile({{&compiler_}}, &options) : model.compile();
  }

  InnerCompiler compiler_;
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
    if (i == 6) {
      split.reset();
      whole.reset();
    }
    const std::vector<Tensor> inputs{noise({1 + i % 3, 4}, i), integers({i})};
    EXPECT_THAT(call(split, inputs), IsCloseTo(call(whole, inputs)));
    EXPECT_THAT(values_of(split.state(here)), IsCloseTo(values_of(whole.state(there))));
  }
  EXPECT_EQ(compiler_.states_taken, std::vector<size_t>{GetParam() ? 1U : 0U});
  EXPECT_EQ(runtime_.calls, 8);
}

TEST_P(Backend, AFailureAfterItHasMovedItsStateOnNeedsAReset) {
  ferrule::Instance instance(compile(build_stateful, true));
  const std::vector<Tensor> good{noise({2, 4}), integers({0})};
  EXPECT_THAT(error_of([&] { call(instance, {noise({2, 4}), integers({8})}); }), HasSubstr("index 8"));
  EXPECT_EQ(error_of([&] { call(instance, good); }),
            GetParam() ? R"(a failed call has left the state "hidden" unknown: reset it or set it)" : "");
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
