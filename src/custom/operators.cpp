#include "custom/operators.h"

#include <algorithm>
#include <mutex>

#include "custom/sizes.h"
#include "ferrule/backends.h"
#include "import/aten/operators.h"
#include "ir/given_dimensions.h"
#include "partition/delegated.h"

namespace ferrule::custom {
namespace {

using aten::Parameter;

struct Registration {
  std::shared_ptr<const aten::Schema> schema;
  const ferrule_backend* backend = nullptr;
};

struct Registry {
  /// Never destroyed, and nor is any backend in it: programs may use them until the process is gone.
  static Registry& get() {
    static auto* const registry = new Registry;
    return *registry;
  }

  std::mutex mutex;
  std::map<std::string, Registration> latest;
  std::vector<Registration> replaced;
};

/// How many tensors a schema returns; nothing for a list of any length.
std::optional<size_t> declared_results(std::string_view schema) {
  const size_t arrow = schema.rfind("->");
  std::string results(arrow == std::string_view::npos ? "" : schema.substr(arrow + 2));
  results.erase(0, results.find_first_not_of(' '));
  results.erase(results.find_last_not_of(' ') + 1);
  if (results.starts_with('(') && results.ends_with(')')) results = results.substr(1, results.size() - 2);
  size_t count = 0;
  for (size_t start = 0; start <= results.size(); ++count) {
    const size_t end = std::min(results.find(',', start), results.size());
    const size_t first = std::min(results.find_first_not_of(' ', start), end);
    const std::string type = results.substr(first, std::min(results.find(' ', first), end) - first);
    if (type == "Tensor[]" && start == 0 && end == results.size()) return std::nullopt;
    if (type != "Tensor") fail("it must end in -> Tensor, -> (Tensor, Tensor) or the like, or -> Tensor[]");
    start = end + 1;
  }
  return count;
}

void check_parameters(const aten::Schema& schema) {
  int lists = 0;
  for (const Parameter& parameter : schema.parameters) {
    const std::string name = printable(parameter.name);
    if (parameter.is_aliased)
      unsupported("{} is changed in place or returned as a view: give new tensors", name);
    const bool is_number =
        parameter.type == Parameter::Type::kInteger || parameter.type == Parameter::Type::kReal;
    if (parameter.type == Parameter::Type::kTensor) {
      if (parameter.is_list && ++lists > 1) unsupported("{} is a second list of tensors", name);
    } else if (parameter.type == Parameter::Type::kPlacement || parameter.type == Parameter::Type::kAny ||
               (parameter.is_list && !is_number) || parameter.has_optional_elements) {
      unsupported("{} must be a Tensor, int, float, bool, Scalar, str, ScalarType, int[] or float[]", name);
    }
  }
}

Attribute attribute_of(aten::Call& call, const Parameter& parameter) {
  const std::string& name = parameter.name;
  if (call.item(name).is_none()) return {};
  switch (parameter.type) {
    case Parameter::Type::kString:
      return call.text(name);
    case Parameter::Type::kDtype:
      return static_cast<ferrule_dtype>(call.dtype(name, DType::kNone));
    case Parameter::Type::kBool:
      return call.flag(name);
    case Parameter::Type::kInteger:
      return parameter.is_list ? Attribute(call.integers(name)) : Attribute(call.integer(name));
    case Parameter::Type::kReal:
      return parameter.is_list ? Attribute(call.reals(name)) : Attribute(call.real(name));
    default:
      return call.number(name).kind == aten::Number::Kind::kReal ? Attribute(call.real(name))
                                                                 : Attribute(call.integer(name));
  }
}

std::vector<ir::Type> apply_size_rule(const SizeRule& rule, const ir::Values& inputs, const Use& use,
                                      ir::Builder& builder) {
  std::vector<std::optional<Type>> given;
  ir::GivenDimensions dimensions;
  for (const ir::Value input : inputs) {
    given.push_back(input ? std::optional(public_type(input.type())) : std::nullopt);
    if (input) dimensions.add(input.shape());
  }
  std::vector<ir::Type> types;
  for (const Type& result : rule(given, {use.attributes.begin(), use.attributes.end()})) {
    ir::Type& type = types.emplace_back(ir::Type{checked_dtype(result.dtype)});
    for (const Size& extent : result.shape) {
      const ir::Size& size = type.shape.emplace_back(SizeAccess::formula(extent));
      if (!dimensions.determine(size)) fail("the size {} does not follow from the inputs", size);
      builder.require_nonnegative(size, "a result has the negative size {}", {size});
    }
  }
  return types;
}

aten::Item build_use(aten::Call& call, const SizeRule& rule, std::optional<size_t> result_count) {
  const auto use = std::make_shared<Use>();
  ir::Values inputs;
  for (const Parameter& parameter : call.schema().parameters) {
    if (parameter.type != Parameter::Type::kTensor) {
      use->attributes.emplace_back(parameter.name, attribute_of(call, parameter));
    } else if (parameter.is_list) {
      std::ranges::copy(call.tensors(parameter.name), std::back_inserter(inputs));
    } else {
      inputs.push_back(call.optional_tensor(parameter.name));
    }
  }
  for (const ir::Value input : inputs) use->is_present.push_back(static_cast<bool>(input));

  auto op = std::make_shared<Delegated>();
  op->types = run_rule(call.builder(), "its size rule",
                       [&] { return apply_size_rule(rule, inputs, *use, call.builder()); });
  if (op->types.empty() || op->types.size() != result_count.value_or(op->types.size())) {
    fail("its size rule gives {} results, but its schema has {}", op->types.size(),
         result_count ? std::to_string(*result_count) : "at least 1");
  }
  CompiledSubgraph compiled{kernel_blob(*use, op->types.size())};
  op->contents = Digest::of(std::span<const std::byte>(compiled.blob));
  op->take(compiled);
  op->backend = call.schema().target;
  op->use = use;
  std::erase_if(inputs, [](ir::Value input) { return !input; });
  const ir::Values outputs = call.builder().add(std::move(op), std::move(inputs));
  return result_count == 1 ? aten::Item(outputs.front()) : aten::Item(outputs);
}

}  // namespace

void register_operator(Operator op) {
  const auto schema = std::make_shared<const aten::Schema>(aten::Schema::parse(op.schema));
  std::optional<size_t> result_count;
  try {
    const std::string_view name = std::string_view(op.schema).substr(0, op.schema.find('('));
    if (!names_operator(name) || schema->target.starts_with("ferrule::"))
      fail("its name needs a namespace of your own, as in acme::scale");
    if (!op.sizes) fail("it has no size rule");
    check_parameters(*schema);
    result_count = declared_results(op.schema);
  } catch (const Error& error) {
    throw within("the operator " + in_quotes(op.schema), error);
  }

  Registry& registry = Registry::get();
  const std::lock_guard lock(registry.mutex);
  aten::add_operator({*schema, [rule = std::move(op.sizes), result_count](aten::Call& call) {
                        return build_use(call, rule, result_count);
                      }});
  Registration& entry = registry.latest[schema->target];
  registry.replaced.push_back(std::exchange(entry, {schema}));
  if (op.kernel != nullptr) {
    detail::call(ferrule_kernel_backend_create, schema->target.c_str(), op.kernel, op.context, nullptr,
                 &entry.backend);
  }
}

std::vector<const ferrule_backend*> backends() {
  size_t count = 0;
  const ferrule_backend* const* builtin = ferrule_builtin_backends(&count);
  std::vector<const ferrule_backend*> all(builtin, builtin + count);
  Registry& registry = Registry::get();
  const std::lock_guard lock(registry.mutex);
  for (const auto& [name, entry] : registry.latest) {
    if (entry.backend != nullptr) all.push_back(entry.backend);
  }
  return all;
}

std::shared_ptr<const aten::Schema> registered_schema(const std::string& target) {
  Registry& registry = Registry::get();
  const std::lock_guard lock(registry.mutex);
  const auto found = registry.latest.find(target);
  return found != registry.latest.end() ? found->second.schema : nullptr;
}

}  // namespace ferrule::custom
