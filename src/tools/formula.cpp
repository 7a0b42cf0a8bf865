#include "tools/formula.h"

#include <algorithm>
#include <cmath>

#include "base/checked.h"
#include "base/limits.h"
#include "tools/metadata.h"
#include "tools/wording.h"

namespace ferrule::tools {
namespace {

/// Sizes share their operands, so written out they can double in length at every level.
constexpr size_t kLongestText = 4000;
constexpr size_t kMostTerms = 64;
constexpr int64_t kEverydaySize = 128;

}  // namespace

std::vector<Formula> Formula::of_sizes(const fb::Method& method) {
  std::vector<Formula> formulas;
  for (const fb::Size* size : items(method.sizes())) {
    Formula formula = of_size(*size, formulas, method);
    const bool is_bounded = size->op() != fb::SizeOp::Dimension || size->max() < kMaxElements;
    formula.bound_ = size->op() == fb::SizeOp::Constant ? size->min() : is_bounded ? size->max() : kInt64Max;
    formula.drop_if_too_long();
    formulas.push_back(std::move(formula));
  }
  return formulas;
}

Formula Formula::of_size(const fb::Size& size, const std::vector<Formula>& earlier,
                         const fb::Method& method) {
  if (size.op() == fb::SizeOp::Constant) {
    Formula constant;
    constant.terms_[{}] = size.min();
    constant.typical_ = static_cast<double>(size.min());
    return constant;
  }
  if (size.op() == fb::SizeOp::Dimension) {
    return atom(method.dimensions()->Get(size.a())->name()->str(),
                static_cast<double>(std::max(size.min(), std::min(kEverydaySize, size.max()))));
  }
  const Formula& a = earlier.at(size.a());
  const Formula& b = earlier.at(size.b());
  switch (size.op()) {
    case fb::SizeOp::Add:
      return Formula(a) += b;
    case fb::SizeOp::Mul:
      return product(a, b);
    case fb::SizeOp::FloorDiv:
      return call("div", {&a, &b}, b.typical_ == 0 ? 0 : std::floor(a.typical_ / b.typical_));
    case fb::SizeOp::Min:
      return call("min", {&a, &b}, std::min(a.typical_, b.typical_));
    case fb::SizeOp::Max:
      return call("max", {&a, &b}, std::max(a.typical_, b.typical_));
    case fb::SizeOp::Less:
      return call("less", {&a, &b}, a.typical_ < b.typical_ ? 1 : 0);
    case fb::SizeOp::Equal:
      return call("equal", {&a, &b}, a.typical_ == b.typical_ ? 1 : 0);
    default:
      const Formula& c = earlier.at(size.c());
      return call("select", {&a, &b, &c}, a.typical_ != 0 ? b.typical_ : c.typical_);
  }
}

Formula Formula::atom(const std::string& text, double typical) {
  Formula result;
  result.terms_[{text}] = 1;
  result.typical_ = typical;
  return result;
}

Formula Formula::call(const char* function, const std::vector<const Formula*>& arguments, double typical) {
  std::vector<std::string> texts;
  for (const Formula* argument : arguments) texts.push_back(argument->text());
  Formula result = atom(function + ('(' + joined(texts, ", ") + ')'), typical);
  result.too_long_ = std::ranges::any_of(arguments, &Formula::too_long_);
  return result;
}

Formula Formula::product(const Formula& a, const Formula& b) {
  Formula result;
  result.typical_ = a.typical_ * b.typical_;
  result.too_long_ = a.too_long_ || b.too_long_;
  for (const auto& [a_factors, a_coefficient] : a.terms_) {
    for (const auto& [b_factors, b_coefficient] : b.terms_) {
      std::vector<std::string> factors;
      std::ranges::merge(a_factors, b_factors, std::back_inserter(factors));
      int64_t& coefficient = result.terms_[factors];
      coefficient = saturating_add(coefficient, saturating_mul(a_coefficient, b_coefficient));
    }
  }
  return result;
}

Formula& Formula::operator+=(const Formula& other) {
  for (const auto& [factors, coefficient] : other.terms_) {
    terms_[factors] = saturating_add(terms_[factors], coefficient);
  }
  too_long_ |= other.too_long_;
  bound_ = saturating_add(bound_, other.bound_);
  typical_ += other.typical_;
  drop_if_too_long();
  return *this;
}

void Formula::drop_if_too_long() {
  std::erase_if(terms_, [](const auto& term) { return term.second == 0; });
  size_t length = 0;
  for (const auto& [factors, coefficient] : terms_) {
    for (const std::string& factor : factors) length += factor.size() + 1;
  }
  too_long_ |= length > kLongestText || terms_.size() > kMostTerms;
  if (too_long_) terms_.clear();
}

std::optional<int64_t> Formula::constant() const {
  if (too_long_ || (!terms_.empty() && !terms_.rbegin()->first.empty())) return std::nullopt;
  return terms_.empty() ? 0 : terms_.begin()->second;
}

std::optional<int64_t> Formula::bound() const {
  if (constant()) return constant();
  return bound_ < kMaxElements ? std::optional(bound_) : std::nullopt;
}

std::string Formula::text() const {
  if (too_long_) return "";
  std::string text;
  for (auto term = terms_.rbegin(); term != terms_.rend(); ++term) {
    std::vector<std::string> factors = term->first;
    const bool is_negative = term->second < 0;
    const std::string magnitude = std::to_string(term->second).substr(is_negative ? 1 : 0);
    if (magnitude != "1" || factors.empty()) factors.insert(factors.begin(), magnitude);
    text += text.empty() ? (is_negative ? "-" : "") : (is_negative ? " - " : " + ");
    text += joined(factors, "*");
  }
  return text.empty() ? "0" : text;
}

}  // namespace ferrule::tools
