#include "support/inner_backend.h"

namespace ferrule::test {
namespace {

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
  bool kept_output(size_t index, ferrule_tensor& output, Status& status) override {
    return attempt(status, [&] { output = instance_.output(index); });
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

  std::unique_ptr<DelegateInstance, Release> create_instance(const ferrule_instance_options& /*options*/,
                                                             Status& /*status*/) const override {
    return {new InnerInstance(program_, calls_), {}};
  }
  void release() override { delete this; }

 private:
  Program program_;
  int& calls_;
};

}  // namespace

std::optional<std::string> InnerCompiler::refusal(const ir::Node& node) const {
  if (kinds_.empty() || kinds_.contains(node.op->name()) || kinds_.contains(node.op->attributes()))
    return std::nullopt;
  return "it is not on the list";
}

CompiledSubgraph InnerCompiler::compile(ir::Graph& subgraph) const {
  states_taken.push_back(subgraph.states.size());
  Draft draft;
  add_optimised_method(subgraph, {}, draft);
  return {write_to_bytes(std::move(draft))};
}

std::unique_ptr<DelegateProgram, Release> InnerRuntime::load(std::span<const std::byte> blob,
                                                             const Allocator& /*allocator*/,
                                                             Status& /*status*/) const {
  return {new InnerProgram(blob, calls), {}};
}

Program InnerRuntime::compile(Model& model, Placement placement, const InnerRuntime* other) const {
  const ferrule_backend* const backends[] = {this, other};
  const ferrule_load_options options{
      .struct_size = sizeof(options), .backends = backends, .backend_count = other != nullptr ? 2U : 1U};
  return model.compile({std::move(placement)}, &options);
}

}  // namespace ferrule::test
