#include "custom/sizes.h"

#include <algorithm>

namespace ferrule::custom {
namespace {

thread_local ir::Builder* rule_builder = nullptr;

const ir::Size& inner(const Size& size) { return SizeAccess::formula(size); }

ir::Builder& builder_for(std::string_view what) {
  if (rule_builder == nullptr) fail("{} works only inside a size rule or a pass", what);
  return *rule_builder;
}

}  // namespace

RuleScope::RuleScope(ir::Builder& builder) : outer_(std::exchange(rule_builder, &builder)) {}

RuleScope::~RuleScope() { rule_builder = outer_; }

Size SizeAccess::wrap(const ir::Size& formula) {
  Size size;
  size.formula_ = std::make_shared<const ir::Size>(formula);
  return size;
}

Size::Size(int64_t fixed) : formula_(std::make_shared<const ir::Size>(fixed)) {}

std::optional<int64_t> Size::fixed() const {
  return formula_->is_constant() ? std::optional(formula_->constant()) : std::nullopt;
}

std::string Size::to_string() const { return formula_->to_string(); }

bool operator==(const Size& a, const Size& b) { return inner(a) == inner(b); }
Size operator+(const Size& a, const Size& b) { return SizeAccess::wrap(inner(a) + inner(b)); }
Size operator-(const Size& a, const Size& b) { return SizeAccess::wrap(inner(a) - inner(b)); }
Size operator*(const Size& a, const Size& b) { return SizeAccess::wrap(inner(a) * inner(b)); }
Size minimum(const Size& a, const Size& b) { return SizeAccess::wrap(ir::min(inner(a), inner(b))); }
Size maximum(const Size& a, const Size& b) { return SizeAccess::wrap(ir::max(inner(a), inner(b))); }

Size operator/(const Size& a, const Size& b) {
  constexpr std::string_view kByZero = "a size is divided by 0";
  if (b.fixed() == 0) fail("{}", kByZero);
  if (!b.fixed()) builder_for("dividing by a formula").require(1 - ir::equal(inner(b), 0), kByZero);
  return SizeAccess::wrap(ir::floor_div(inner(a), inner(b)));
}

std::string without_braces(std::string text) {
  std::ranges::replace(text, '{', '(');
  std::ranges::replace(text, '}', ')');
  return text;
}

Size require_equal(const Size& a, const Size& b, std::string_view what) {
  const std::string message = without_braces(printable(what)) + " must be equal, but are {} and {}";
  return SizeAccess::wrap(builder_for("require_equal").require_equal(inner(a), inner(b), message));
}

Type public_type(const ir::Type& type) {
  Type shown{static_cast<ferrule_dtype>(type.dtype)};
  for (const ir::Size& extent : type.shape) shown.shape.push_back(SizeAccess::wrap(extent));
  return shown;
}

DType checked_dtype(ferrule_dtype dtype) {
  if (ferrule_dtype_size(dtype) == 0) fail("{} is no element type", static_cast<int>(dtype));
  return static_cast<DType>(dtype);
}

}  // namespace ferrule::custom
