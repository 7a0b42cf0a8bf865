#include "builder/signature.h"

#include <algorithm>

namespace ferrule::aten {
namespace {

void check_name(const std::string& name, std::string_view what) {
  if (name.empty() || name.find('\0') != std::string::npos) fail("{} must not be empty or hold a NUL", what);
  if (name.ends_with(".mutated")) fail("{} must not end in \".mutated\", which marks a changed input", what);
}

bool has_dimension(const InputSpec& input, const std::string& name) {
  return std::ranges::count(input.shape, Extent(name)) > 0;
}

void check_bounds(const Program& program, const std::string& name, const Bounds& bounds) {
  if (bounds.min < 0 || bounds.min > bounds.max) {
    fail("the bounds {}..{} of {} must rise and not be negative", bounds.min, bounds.max, in_quotes(name));
  }
  const auto found = program.bounds.find(name);
  const Bounds before = found != program.bounds.end() ? found->second : Bounds{0, kInt64Max};
  for (const InputSpec& earlier : program.inputs) {
    if (has_dimension(earlier, name) && (before.min != bounds.min || before.max != bounds.max))
      fail("{} has already named {}, with other bounds", in_quotes(earlier.target), in_quotes(name));
  }
}

void check_mutation(const Program& program, const OutputSpec& output, const Item& item,
                    const Inference& inference) {
  const bool is_of_buffer = output.kind == OutputKind::kBufferMutation;
  const char* wanted = is_of_buffer ? "buffer" : "user input";
  if (output.target.empty()) fail("a mutation needs a target: the name of a {}", wanted);
  const auto input = std::ranges::find(program.inputs, output.target, &InputSpec::target);
  if (input == program.inputs.end() ||
      input->kind != (is_of_buffer ? InputKind::kBuffer : InputKind::kUserInput))
    fail("its target {} is no {}", in_quotes(output.target), wanted);

  const auto position = static_cast<size_t>(input - program.inputs.begin());
  const ir::Type type =
      inference.evaluate({Reference{program.graph.inputs[position]}}).as<Tensor>()->read().type();
  const auto may_be_equal = [](const Size& a, const Size& b) { return equal(a, b) != 0; };
  const auto* tensor = item.as<Tensor>();
  if (tensor == nullptr || tensor->read().dtype() != type.dtype ||
      !std::ranges::equal(tensor->read().shape(), type.shape, may_be_equal))
    fail("it is {}, but its target {} is {}", item.describe(), in_quotes(output.target), type.to_string());
}

}  // namespace

void check_input(const Program& program, const InputSpec& input, const std::map<std::string, Bounds>& dims) {
  check_name(input.target, "its name");
  if (std::ranges::count(program.inputs, input.target, &InputSpec::target) > 0)
    fail("another placeholder has that name");
  if (size_of(input.dtype) == 0) fail("its element type is unknown");
  std::vector<int64_t> least;
  for (const Extent& extent : input.shape) {
    const auto* name = std::get_if<std::string>(&extent);
    if (name != nullptr) check_name(*name, "a dimension's name");
    least.push_back(name != nullptr ? 1 : std::get<int64_t>(extent));
  }
  ir::checked_count(least);
  for (const auto& [name, bounds] : dims) {
    if (!has_dimension(input, name)) fail("it has no dimension {} to bound", in_quotes(name));
    check_bounds(program, name, bounds);
  }
}

void check_output(const Program& program, const OutputSpec& output, const Argument& value,
                  const Inference& inference) {
  const Item item = inference.evaluate(value);
  if (item.as<Items>() != nullptr) fail("it is a list: take its items with call_getitem");
  if (item.is_none()) fail("it is None");
  const bool is_mutation = output.kind != OutputKind::kUserOutput;
  if (is_mutation) check_mutation(program, output, item, inference);
  check_name(output.target, "its name");
  for (const OutputSpec& earlier : program.outputs) {
    if (earlier.kind == output.kind && earlier.target == output.target)
      fail("another output {} {}", is_mutation ? "changes" : "is named", in_quotes(output.target));
  }
}

}  // namespace ferrule::aten
