#include "import/pt2/expression.h"

#include <algorithm>
#include <cctype>

#include "import/pt2/fields.h"

namespace ferrule::pt2 {
namespace {

struct NotUnderstood {};

struct Infix {
  std::string_view spelling;
  int strength;
};

constexpr int kNotStrength = 3;
constexpr int kComparisonStrength = 4;
constexpr int kSignStrength = 9;
constexpr Infix kInfixes[] = {
    {"or", 1}, {"and", 2}, {"==", 4}, {"!=", 4}, {"<=", 4}, {">=", 4}, {"<", 4}, {">", 4},   {"|", 5},
    {"&", 6},  {"+", 7},   {"-", 7},  {"*", 8},  {"//", 8}, {"/", 8},  {"%", 8}, {"**", 10},
};

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_in_word(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || (c & 0x80) != 0;
}

class ExpressionParser {
 public:
  explicit ExpressionParser(std::string_view text) : rest_(text) { advance(); }

  Expression whole() {
    Expression expression = conditional(0);
    expect("");
    return expression;
  }

 private:
  using Kind = Expression::Kind;

  size_t length_of_token() const {
    if (rest_.empty()) return 0;
    if (rest_[0] == '\'' || rest_[0] == '"') {
      const size_t close = rest_.find(rest_[0], 1);
      if (close == std::string_view::npos) throw NotUnderstood();
      return close + 1;
    }
    size_t length = 0;
    const auto continues_number = [&] {
      return is_digit(rest_[0]) &&
             (rest_[length] == '.' || (rest_[length] == '-' && rest_[length - 1] == 'e'));
    };
    while (length < rest_.size() && (is_in_word(rest_[length]) || continues_number())) ++length;
    if (length > 0) return length;
    return std::ranges::count(kInfixes, rest_.substr(0, 2), &Infix::spelling) > 0
               ? std::min<size_t>(2, rest_.size())
               : 1;
  }

  std::string advance() {
    std::string taken(token_);
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    token_ = rest_.substr(0, length_of_token());
    rest_.remove_prefix(token_.size());
    return taken;
  }

  bool accept(std::string_view token) {
    if (token_ != token) return false;
    advance();
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) throw NotUnderstood();
  }

  static Expression around(Expression first, Kind kind, std::string text) {
    Expression outer{kind, std::move(text)};
    outer.operands.push_back(std::move(first));
    return outer;
  }

  Expression conditional(int depth) {
    Expression first = infix(0, depth + 1);
    if (!accept("if")) return first;
    Expression choice = around(infix(0, depth + 1), Kind::kOperator, "if");
    expect("else");
    choice.operands.push_back(std::move(first));
    choice.operands.push_back(conditional(depth + 1));
    return choice;
  }

  /// Takes operators that bind more strongly than `strength`.
  Expression infix(int strength, int depth) {
    if (depth > kDeepestNesting) throw NotUnderstood();
    Expression left = accept("not") ? around(infix(kNotStrength, depth + 1), Kind::kOperator, "not")
                      : accept("-") ? around(infix(kSignStrength, depth + 1), Kind::kOperator, "neg")
                                    : postfix(depth);
    for (bool has_compared = false;;) {
      const Infix* found = std::ranges::find(kInfixes, token_, &Infix::spelling);
      if (found == std::end(kInfixes) || found->strength <= strength) return left;
      // a < b < c does not mean (a < b) < c.
      if (found->strength == kComparisonStrength && std::exchange(has_compared, true)) throw NotUnderstood();
      left = around(std::move(left), Kind::kOperator, advance());
      left.operands.push_back(infix(std::min(found->strength, kSignStrength), depth + 1));
    }
  }

  Expression postfix(int depth) {
    for (Expression value = primary(depth);;) {
      if (accept(".")) {
        value = around(std::move(value), Kind::kPart, advance());
      } else if (accept("[")) {
        value = around(std::move(value), Kind::kPart, primary(depth).text);
        expect("]");
      } else if (accept("(")) {
        value = around(std::move(value), Kind::kCall, "");
        while (!accept(")")) add_argument(value, depth);
      } else {
        return value;
      }
    }
  }

  void add_argument(Expression& call, int depth) {
    call.operands.push_back(conditional(depth));
    if (accept("=")) {
      call.operands.pop_back();
      conditional(depth);
    }
    if (token_ != ")") expect(",");
  }

  Expression primary(int depth) {
    if (accept("(")) {
      Expression inner = conditional(depth);
      expect(")");
      return inner;
    }
    const std::string token = advance();
    if (token.starts_with('\'') || token.starts_with('"'))
      return {Kind::kString, token.substr(1, token.size() - 2)};
    if (token.empty() || !is_in_word(token[0])) throw NotUnderstood();
    return {is_digit(token[0]) ? Kind::kNumber : Kind::kName, token};
  }

  std::string_view rest_;
  std::string_view token_;
};

}  // namespace

std::optional<Expression> parse_expression(std::string_view text) {
  // A long chain such as a + b + c makes a deep tree.
  if (constexpr size_t kLongest = 2000; text.size() > kLongest) return std::nullopt;
  try {
    return ExpressionParser(text).whole();
  } catch (const NotUnderstood&) {
    return std::nullopt;
  }
}

}  // namespace ferrule::pt2
