#include "import/aten/schema.h"

#include <algorithm>

#include "base/parse_number.h"
#include "import/aten/item.h"

namespace ferrule::aten {
namespace {

std::string_view trimmed(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

/// Splits at the commas that are in no brackets, up to the bracket that closes the list.
std::vector<std::string_view> split_list(std::string_view text) {
  std::vector<std::string_view> parts;
  int depth = 0;
  size_t start = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    depth += text[i] == '(' || text[i] == '[' ? 1 : 0;
    depth -= text[i] == ')' || text[i] == ']' ? 1 : 0;
    if (depth > 0 || (depth == 0 && text[i] != ',')) continue;
    if (const std::string_view part = trimmed(text.substr(start, i - start)); !part.empty())
      parts.push_back(part);
    if (depth < 0) return parts;
    start = i + 1;
  }
  fail("a bracket is not closed");
}

Argument parse_default(std::string_view text) {
  if (text == "None") return {};
  if (text == "True" || text == "False") return {text == "True"};
  if (text.size() >= 2 && (text[0] == '"' || text[0] == '\''))
    return {std::string(text.substr(1, text.size() - 2))};
  if (text.starts_with('[')) {
    Argument::List list;
    for (const std::string_view element : split_list(text.substr(1))) list.push_back(parse_default(element));
    return {std::move(list)};
  }
  if (const auto integer = parse_number<int64_t>(text)) return {*integer};
  if (const auto real = parse_number<double>(text)) return {*real};
  fail("{} is no default", in_quotes(text));
}

Parameter::Type parse_type(std::string_view name) {
  using enum Parameter::Type;
  constexpr std::pair<std::string_view, Parameter::Type> kTypes[] = {
      {"Tensor", kTensor},
      {"int", kInteger},
      {"SymInt", kInteger},
      {"float", kReal},
      {"SymFloat", kReal},
      {"bool", kBool},
      {"SymBool", kBool},
      {"Scalar", kScalar},
      {"str", kString},
      {"ScalarType", kDtype},
      {"Layout", kPlacement},
      {"Device", kPlacement},
      {"Any", kAny},
      {"MemoryFormat", kPlacement},
      {"Generator", kPlacement},
  };
  const auto* found = std::ranges::find(kTypes, name, &std::pair<std::string_view, Parameter::Type>::first);
  if (found == std::end(kTypes)) fail("there is no type {}", in_quotes(name));
  return found->second;
}

Parameter parse_parameter(std::string_view text) {
  Parameter parameter;
  if (const size_t equals = text.find('='); equals != std::string_view::npos) {
    parameter.fallback = parse_default(trimmed(text.substr(equals + 1)));
    text = trimmed(text.substr(0, equals));
  }
  const size_t space = text.rfind(' ');
  if (space == std::string_view::npos) fail("{} is not a type and a name", in_quotes(text));
  parameter.name = text.substr(space + 1);
  const std::string_view type = trimmed(text.substr(0, space));
  parameter.type = parse_type(type.substr(0, type.find_first_of("(?[")));
  parameter.is_aliased = type.find('(') != std::string_view::npos;
  parameter.is_written = type.find('!') != std::string_view::npos;
  parameter.is_list = type.find('[') != std::string_view::npos;
  parameter.has_optional_elements = type.find("?[") != std::string_view::npos;
  parameter.is_optional = type.ends_with('?');
  return parameter;
}

}  // namespace

Schema Schema::parse(std::string_view text) {
  try {
    const size_t open = text.find('(');
    if (open == std::string_view::npos) fail("it has no parameters in brackets");
    Schema schema{canonical_target(trimmed(text.substr(0, open)))};
    bool is_keyword_only = false;
    for (const std::string_view part : split_list(text.substr(open + 1))) {
      is_keyword_only = is_keyword_only || part == "*";
      if (part != "*")
        schema.parameters.emplace_back(parse_parameter(part)).is_keyword_only = is_keyword_only;
    }
    return schema;
  } catch (const Error& error) {
    throw within("the schema " + in_quotes(text), error);
  }
}

std::string canonical_target(std::string_view spelling) {
  for (const std::string_view prefix : {"torch.ops.", "executorch.exir.dialects.edge._ops."}) {
    if (spelling.starts_with(prefix)) spelling.remove_prefix(prefix.size());
  }
  if (spelling.ends_with(".default")) spelling.remove_suffix(std::string_view(".default").size());
  std::string target(spelling);
  const size_t dot = target.find('.');
  if (target.find("::") != std::string::npos) return target;
  return dot != std::string::npos ? target.replace(dot, 1, "::") : "aten::" + target;
}

}  // namespace ferrule::aten
