#include "builder/overloads.h"

#include <tuple>

namespace ferrule::aten {
namespace {

void replace_strings(Argument& argument, const std::function<Argument(const std::string&)>& replacement) {
  if (const auto* text = argument.as<std::string>()) argument = replacement(*text);
  if (auto* list = std::get_if<Argument::List>(&argument.value)) {
    for (Argument& element : *list) replace_strings(element, replacement);
  }
}

/// How many arguments the operator takes only by a liberty, such as a number for a tensor. Fails if it does
/// not take them.
int count_liberties(Node node, Inference& inference) {
  resolve_strings(node, [](const std::string&) { return Argument{int64_t{1}}; });
  Keywords keywords;
  for (const auto& [name, argument] : node.keywords)
    keywords.emplace_back(name, inference.evaluate(argument));
  const Variant variant = find_operator(node.target);
  const Call call(inference.builder(), variant.op->schema, *inference.evaluate({node.arguments}).as<Items>(),
                  keywords);
  int liberties = 0;
  for (size_t i = 0; i < node.arguments.size(); ++i) {
    if (call.schema().parameters[i].is_keyword_only)
      fail("the argument {} must be given by name", call.schema().parameters[i].name);
  }
  for_each_argument(node, [&](const Parameter& parameter, const Argument& argument) {
    const Item item = inference.evaluate(argument);
    const bool wants_more = parameter.is_list || parameter.type == Parameter::Type::kTensor ||
                            parameter.type == Parameter::Type::kDtype;
    liberties += wants_more && item.as<Number>() != nullptr ? 1 : 0;
  });
  return liberties;
}

}  // namespace

std::string choose_overload(std::string_view spelling, const Node& node, Inference& inference) {
  std::string target = canonical_target(spelling);
  const size_t dot = target.find('.');
  const bool is_exact = dot != std::string::npos || spelling.ends_with(".default");
  if (is_exact && find_operator(target)) return target;
  const std::vector<std::string> overloads = overloads_of(target.substr(0, dot));
  if (overloads.empty()) unsupported("the operator {} is not supported", printable(target));
  if (!is_exact && overloads.size() == 1) return overloads[0];

  std::string best;
  std::string reasons;
  int fewest = 0;
  for (const std::string& overload : overloads) {
    Node trial = node;
    trial.target = overload;
    reasons += "\n  " + printable(overload);
    try {
      const int liberties = count_liberties(std::move(trial), inference);
      if (best.empty() || liberties < fewest) std::tie(best, fewest) = std::pair(overload, liberties);
    } catch (const Error& error) {
      reasons += std::string(": ") + error.what();
    }
  }
  if (is_exact) unsupported("the overload {} is not supported, but these are:{}", printable(target), reasons);
  if (best.empty()) fail("no overload of {} takes these arguments:{}", printable(target), reasons);
  return best;
}

void resolve_strings(Node& node, const std::function<Argument(const std::string&)>& size_named) {
  for_each_argument(node, [&](const Parameter& parameter, Argument& argument) {
    if (parameter.type == Parameter::Type::kDtype)
      replace_strings(argument, [](const std::string& name) { return Argument{dtype_named(name)}; });
    if (parameter.type == Parameter::Type::kInteger || parameter.type == Parameter::Type::kScalar)
      replace_strings(argument, size_named);
  });
}

DType dtype_named(std::string_view name) {
  for (int number = 1; number <= FERRULE_BFLOAT16; ++number) {
    const auto dtype = static_cast<DType>(number);
    if (size_of(dtype) != 0 && name == name_of(dtype)) return dtype;
  }
  unsupported("the element type {} is not supported", in_quotes(name));
}

}  // namespace ferrule::aten
