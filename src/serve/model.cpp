#include "serve/model.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/dtype.h"
#include "serve/wording.h"

namespace ferrule::serve {
namespace {

std::optional<uint64_t> only_integer(const ferrule_tensor& tensor) {
  std::optional<uint64_t> integer;
  if (element_count(tensor) != 1) return integer;
  visit_dtype(static_cast<DType>(tensor.dtype), [&]<class T>(T value) {
    if constexpr (std::is_integral_v<T>) {
      std::memcpy(&value, tensor.data, sizeof(T));
      if (std::cmp_greater_equal(value, 0)) integer = static_cast<std::make_unsigned_t<T>>(value);
    }
  });
  return integer;
}

std::optional<size_t> port_index(const Program& program, size_t method, ferrule_port_kind kind,
                                 std::string_view name) {
  size_t index = 0;
  if (name.find('\0') != std::string_view::npos ||
      ferrule_program_find_port(program.get(), method, kind, std::string(name).c_str(), &index, nullptr) !=
          FERRULE_OK)
    return std::nullopt;
  return index;
}

/// Nothing if it does not have that method's prefix.
std::optional<std::string_view> without_prefix(std::string_view name, const Program& program, size_t method) {
  for (const std::string& prefix : {graph_prefix(method), program.method_name(method) + std::string("/")}) {
    if (name.starts_with(prefix)) return name.substr(prefix.size());
  }
  return std::nullopt;
}

}  // namespace

Model::Model(std::string name, const Program& program, const RunnerChoice& choice, const Limits& limits)
    : name_(std::move(name)),
      choice_(choice),
      runner_(tools::make_runner(choice.kind, program, choice.options)),
      sequences_(limits) {}

std::vector<size_t> Model::methods() const {
  if (choice_.kind != RunnerKind::kFusion) return {choice_.options.instance.method};
  std::vector<size_t> all(runner_->program().method_count());
  std::iota(all.begin(), all.end(), size_t{0});
  return all;
}

bool Model::has_state(size_t method) const {
  return ferrule_program_port_count(runner_->program().get(), method, FERRULE_STATE) > 0;
}

Reply Model::infer(const InferRequest& request) {
  const size_t method = method_of(request);
  const std::vector<size_t> wanted = find_outputs(request, method);
  std::vector<Input> inputs;
  inputs.reserve(request.inputs.size());
  for (const RequestInput& input : request.inputs) inputs.push_back({input.name, input.view()});
  RequestOptions options;
  if (choice_.kind == RunnerKind::kFusion) options.index = method;

  Outputs outputs;
  const auto run = [&](std::shared_ptr<Sequence> sequence) {
    options.sequence = std::move(sequence);
    outputs = runner_->run(inputs, options);
  };
  if (request.sequence && has_state(method)) {
    sequences_.advance(
        request, [&] { return runner_->new_sequence(options.index.value_or(0)); }, run);
  } else {
    run(nullptr);
  }

  std::vector<ReplyOutput> sent;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const RequestedOutput& output = request.outputs[i];
    sent.push_back({output.name, outputs[wanted[i]].view(), output.is_binary.value_or(request.wants_binary)});
  }
  if (wanted.empty()) {
    for (const Output& output : outputs) sent.push_back({output.name, output.view(), request.wants_binary});
  }
  return infer_reply(name_, request.id, sent);
}

std::optional<size_t> Model::method_of_prefix(std::string_view name) const {
  const Program& program = runner_->program();
  for (size_t method = 0; method < program.method_count(); ++method) {
    const std::optional<std::string_view> rest = without_prefix(name, program, method);
    if (rest && port_index(program, method, FERRULE_INPUT, *rest)) return method;
  }
  return std::nullopt;
}

size_t Model::method_of_parameter(const NumberOrText& index) const {
  std::vector<std::string> known;
  for (const size_t method : methods()) {
    const std::string name = runner_->program().method_name(method);
    if (index == NumberOrText(method) || index == NumberOrText(name)) return method;
    known.push_back(fmt::format("{} or {}", method, cited(name)));
  }
  throw Error("the index names none of the methods that are served: " + tools::joined(known, ", "));
}

size_t Model::method_of(const InferRequest& request) const {
  if (request.method) return method_of_parameter(*request.method);
  if (choice_.kind != RunnerKind::kFusion) return choice_.options.instance.method;
  for (const RequestInput& input : request.inputs) {
    if (const std::optional<size_t> method = method_of_prefix(input.name)) return *method;
  }
  for (const RequestInput& input : request.inputs) {
    if (input.name != "index") continue;
    if (const std::optional<uint64_t> index = only_integer(input.view())) return method_of_parameter(*index);
    throw Error("the input \"index\" must hold one integer that is not negative");
  }
  if (runner_->program().method_count() == 1) return 0;
  throw Error(
      "the model has several methods: name the inputs as its metadata does, or give a parameter or an input "
      "named \"index\"");
}

std::vector<size_t> Model::find_outputs(const InferRequest& request, size_t method) const {
  const Program& program = runner_->program();
  std::vector<size_t> found;
  for (const RequestedOutput& output : request.outputs) {
    std::optional<size_t> index = port_index(program, method, FERRULE_OUTPUT, output.name);
    if (!index && choice_.kind == RunnerKind::kFusion) {
      if (const std::optional<std::string_view> rest = without_prefix(output.name, program, method))
        index = port_index(program, method, FERRULE_OUTPUT, *rest);
    }
    if (!index) {
      std::vector<std::string> known;
      for (const ferrule_port& port : program.ports(FERRULE_OUTPUT, method))
        known.push_back(cited(port.name));
      throw Error("there is no output " + cited(output.name) + "; there are " + tools::joined(known, ", "));
    }
    if (std::ranges::count(found, *index) > 0)
      throw Error("the output " + cited(output.name) + " is requested twice");
    found.push_back(*index);
  }
  return found;
}

}  // namespace ferrule::serve
