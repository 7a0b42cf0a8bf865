#include "import/pt2/conditions.h"

#include <algorithm>

#include "base/checked.h"
#include "base/limits.h"
#include "base/parse_number.h"

namespace ferrule::pt2 {
namespace {

using aten::Argument;

struct Function {
  std::string_view name;
  std::string_view target;
  /// 2 also stands for more, which are taken in turn.
  size_t operands;
};

/// Python's, and then sympy's.
constexpr Function kFunctions[] = {
    {"+", "_operator::add", 2},
    {"-", "_operator::sub", 2},
    {"*", "_operator::mul", 2},
    {"//", "_operator::floordiv", 2},
    {"/", "_operator::truediv", 2},
    {"%", "_operator::mod", 2},
    {"**", "_operator::pow", 2},
    {"neg", "_operator::neg", 1},
    {"==", "_operator::eq", 2},
    {"!=", "_operator::ne", 2},
    {"<", "_operator::lt", 2},
    {"<=", "_operator::le", 2},
    {">", "_operator::gt", 2},
    {">=", "_operator::ge", 2},
    {"and", "_operator::and_", 2},
    {"&", "_operator::and_", 2},
    {"or", "_operator::or_", 2},
    {"|", "_operator::or_", 2},
    {"not", "torch::sym_not", 1},
    {"if", "torch::sym_ite", 3},
    {"min", "torch::sym_min", 2},
    {"max", "torch::sym_max", 2},
    {"float", "torch::sym_float", 1},
    {"sym_float", "torch::sym_float", 1},
    {"int", "torch::sym_int", 1},
    {"trunc", "math::trunc", 1},
    {"floor", "math::floor", 1},
    {"ceil", "math::ceil", 1},
    {"Add", "_operator::add", 2},
    {"Mul", "_operator::mul", 2},
    {"Pow", "_operator::pow", 2},
    {"FloorDiv", "_operator::floordiv", 2},
    {"CleanDiv", "_operator::floordiv", 2},
    {"Mod", "_operator::mod", 2},
    {"PythonMod", "_operator::mod", 2},
    {"Min", "torch::sym_min", 2},
    {"Max", "torch::sym_max", 2},
};

bool is_call_of(const Expression& expression, std::string_view function) {
  return expression.kind == Expression::Kind::kCall && expression.operands[0].text == function;
}

/// scale * symbol + offset, which is all that torch.export.Dim can derive.
struct Line {
  std::string symbol;
  int64_t scale = 0;
  int64_t offset = 0;

  int64_t at(int64_t size) const {
    return size == kInt64Max ? size : saturating_add(saturating_mul(scale, size), offset);
  }
  std::string text() const {
    return (scale != 1 ? fmt::format("{}*", scale) : "") + symbol +
           (offset != 0 ? fmt::format("{:+}", offset) : "");
  }
};

std::optional<Line> as_line(const Expression& formula) {
  const std::vector<Expression>& operands = formula.operands;
  if (formula.kind == Expression::Kind::kName) return Line{formula.text, 1};
  if (is_call_of(formula, "Symbol") && operands.size() == 2) return Line{operands[1].text, 1};
  if (is_call_of(formula, "Integer") && operands.size() == 2) {
    const bool is_negative = operands[1].kind == Expression::Kind::kOperator && operands[1].text == "neg";
    const auto number =
        parse_number<int32_t>(is_negative ? "-" + operands[1].operands[0].text : operands[1].text);
    return number ? std::optional(Line{"", 0, *number}) : std::nullopt;
  }
  if ((!is_call_of(formula, "Add") && !is_call_of(formula, "Mul")) || operands.size() != 3)
    return std::nullopt;
  std::optional<Line> line = as_line(operands[1]);
  std::optional<Line> constant = as_line(operands[2]);
  if (line && line->scale == 0) std::swap(line, constant);
  if (!line || !constant || constant->scale != 0) return std::nullopt;
  if (is_call_of(formula, "Add"))
    return Line{line->symbol, line->scale, saturating_add(line->offset, constant->offset)};
  return Line{line->symbol, saturating_mul(line->scale, constant->offset),
              saturating_mul(line->offset, constant->offset)};
}

std::optional<Line> as_rising_line(const Expression& formula) {
  const std::optional<Line> line = as_line(formula);
  return line && line->scale > 0 ? line : std::nullopt;
}

}  // namespace

Conditions::Conditions(aten::Program& program, const Json& range_constraints)
    : program_(program), ranges_(range_constraints) {}

std::vector<Extent> Conditions::add_tensor(const std::string& input, const std::string& value,
                                           const Json& sizes) {
  values_[input] = value;
  std::vector<Extent> shape;
  for (const Json& size : array_of(sizes)) {
    const std::string description = fmt::format("axis {} of input {}", shape.size(), in_quotes(input));
    shape.push_back(add_place({description, value, std::ssize(shape)}, size).value_or(""));
  }
  return shape;
}

void Conditions::add_integer(const std::string& input, const std::string& value, const Json& size) {
  values_[input] = value;
  const Place place{"input " + in_quotes(input), value};
  const std::optional<Extent> extent = add_place(place, size);
  if (!extent) return;
  const auto* name = std::get_if<std::string>(&*extent);
  const Bounds bounds = name != nullptr ? program_.bounds.at(*name)
                                        : Bounds{std::get<int64_t>(*extent), std::get<int64_t>(*extent)};
  require(emit("_operator::ge", {size_at(place), {bounds.min}}),
          fmt::format("{} must be at least {}", place.description, bounds.min));
  if (bounds.max == kInt64Max) return;
  require(emit("_operator::le", {size_at(place), {bounds.max}}),
          fmt::format("{} must be at most {}", place.description, bounds.max));
}

void Conditions::add_position(size_t position, const std::string& value) {
  values_.emplace(fmt::format("flat_args_{}", position), value);
}

std::optional<Extent> Conditions::add_place(Place place, const Json& size) {
  const Choice choice(size);
  if (choice.kind == "as_int") {
    const int64_t fixed = integer_of(choice.value);
    if (place.axis && (fixed < 0 || fixed > kMaxElements))
      invalid_file("{} has the size {}", place.description, fixed);
    return fixed;
  }
  const std::string& text = string_of(member(choice.value, "expr_str"));
  std::optional<Expression> formula = parse_expression(text);
  if (!formula) invalid_file("{} has the size {}, which is no formula", place.description, in_quotes(text));
  const std::optional<Line> line = as_line(*formula);
  if (line && line->scale == 0 && line->offset >= 0) return line->offset;
  place.formula = std::move(*formula);
  places_.push_back(std::move(place));
  if (!line || line->scale <= 0) return std::nullopt;
  const Bounds bounds = bounds_of(line->symbol);
  const Bounds own{std::max<int64_t>(line->at(bounds.min), 0), line->at(bounds.max)};
  if (own.min > own.max || own.min > kMaxElements)
    invalid_file("the size {} has the bounds {}..{}", in_quotes(line->text()), own.min, own.max);
  program_.bounds[line->text()] = {own.min, own.max > kMaxElements ? kInt64Max : own.max};
  return line->text();
}

Bounds Conditions::bounds_of(const std::string& symbol) const {
  Bounds bounds{0, kInt64Max};
  const Json* range = find_member(ranges_, symbol);
  if (range == nullptr) return bounds;
  if (const Json* least = find_member(*range, "min_val")) bounds.min = integer_of(*least);
  if (const Json* most = find_member(*range, "max_val")) bounds.max = integer_of(*most);
  // torch traces every dynamic size as 2 or more, and records that, but runs the program on 1 too.
  if (bounds.min == 2) bounds.min = 1;
  return bounds;
}

void Conditions::check_relations() {
  std::vector<const Place*> derived;
  for (const Place& place : places_) {
    const std::optional<Line> line = as_rising_line(place.formula);
    const bool is_plain = line && line->text() == line->symbol;
    const bool is_first = is_plain && symbols_.try_emplace(line->symbol, size_at(place)).second;
    if (!is_first && !(is_plain && place.axis)) derived.push_back(&place);
  }
  for (const Place* place : derived) {
    const std::optional<Line> line = as_rising_line(place->formula);
    if (!line || symbols_.contains(line->symbol)) continue;
    symbols_[line->symbol] = emit("_operator::floordiv",
                                  {emit("_operator::sub", {size_at(*place), {line->offset}}), {line->scale}});
  }
  for (const Place* place : derived) {
    const std::optional<Line> line = as_rising_line(place->formula);
    if (const std::optional<Argument> wanted = compute(place->formula)) {
      require(emit("_operator::eq", {size_at(*place), *wanted}),
              fmt::format("the model was exported for {} being {}", place->description,
                          line ? printable(line->text()) : "a function of the other sizes"));
    }
  }
}

bool Conditions::check_guard(const std::string& code) {
  // These chose among kernels and views, and say nothing of values.
  if (code.find(".stride()") != std::string::npos || code.find(".storage_offset()") != std::string::npos)
    return true;
  const std::optional<Expression> guard = parse_expression(code);
  const std::optional<Argument> holds = guard ? compute(*guard) : std::nullopt;
  if (holds) require(*holds, "the model was exported only for inputs with " + printable(code));
  return holds.has_value();
}

Argument Conditions::size_at(const Place& place) {
  const Argument value{aten::Reference{place.value}};
  return place.axis ? emit("aten::sym_size.int", {value, {*place.axis}}) : value;
}

std::optional<Argument> Conditions::compute(const Expression& expression) {
  using Kind = Expression::Kind;
  const bool is_call = expression.kind == Kind::kCall;
  const auto operands = std::span(expression.operands).subspan(is_call ? 1 : 0);
  if (is_call_of(expression, "Integer") || is_call_of(expression, "Symbol"))
    return operands.size() == 1 ? compute(operands[0]) : std::nullopt;
  if (expression.kind == Kind::kPart) return compute_part(expression);
  if (expression.kind == Kind::kNumber) {
    if (const auto integer = parse_number<int64_t>(expression.text)) return Argument{*integer};
    const auto real = parse_number<double>(expression.text);
    return real ? std::optional(Argument{*real}) : std::nullopt;
  }
  if (expression.kind == Kind::kName || expression.kind == Kind::kString) {
    if (const auto found = symbols_.find(expression.text); found != symbols_.end()) return found->second;
    if (expression.text != "True" && expression.text != "False") return std::nullopt;
    return Argument{expression.text == "True"};
  }
  const Function* function =
      std::ranges::find(kFunctions, is_call ? expression.operands[0].text : expression.text, &Function::name);
  if (function == std::end(kFunctions) || operands.size() < function->operands ||
      (operands.size() > function->operands && function->operands != 2))
    return std::nullopt;
  std::vector<Argument> arguments;
  for (const Expression& operand : operands) {
    const std::optional<Argument> argument = compute(operand);
    if (!argument) return std::nullopt;
    arguments.push_back(*argument);
    if (arguments.size() == function->operands) arguments = {emit(std::string(function->target), arguments)};
  }
  return arguments[0];
}

/// As L['x'].size()[0], or L['count'].
std::optional<Argument> Conditions::compute_part(const Expression& part) {
  const Expression& whole = part.operands[0];
  const bool is_size = is_call_of(whole, "size") && whole.operands[0].kind == Expression::Kind::kPart;
  const std::string* value = input_at(is_size ? whole.operands[0].operands[0] : part);
  const std::optional<int64_t> axis = is_size ? parse_number<int64_t>(part.text) : std::nullopt;
  if (value == nullptr || (is_size && !axis)) return std::nullopt;
  return size_at({"", *value, axis});
}

const std::string* Conditions::input_at(const Expression& path) const {
  // An input's name is its path, but for the name of forward's **keywords.
  std::string name;
  const std::string* longest = nullptr;
  for (const Expression* part = &path; part->kind == Expression::Kind::kPart; part = part->operands.data()) {
    name = name.empty() ? part->text : part->text + "_" + name;
    if (const auto found = values_.find(name); found != values_.end()) longest = &found->second;
  }
  return longest;
}

Argument Conditions::emit(std::string target, std::vector<Argument> arguments) {
  // No name in a graph of torch's has a space.
  const std::string name = fmt::format("input check {}", program_.graph.nodes.size());
  program_.graph.nodes.push_back(
      {name, std::move(target), std::move(arguments), {}, {aten::Reference{name}}});
  return program_.graph.nodes.back().result;
}

void Conditions::require(Argument condition, std::string message) {
  emit("aten::_assert_scalar", {std::move(condition), {std::move(message)}});
  program_.graph.nodes.back().result = {};
}

}  // namespace ferrule::pt2
