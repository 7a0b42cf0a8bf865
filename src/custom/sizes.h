// Between the IR's sizes and types, and those that users' rules see.
#pragma once

#include "ferrule/custom.hpp"
#include "ir/builder.h"

namespace ferrule::custom {

struct SizeAccess {
  static Size wrap(const ir::Size& formula);
  static const ir::Size& formula(const Size& size) { return *size.formula_; }
};

Type public_type(const ir::Type& type);
/// Fails on a number that is no element type.
DType checked_dtype(ferrule_dtype dtype);

/// For a part of a condition's message, in which {} stands for a value.
std::string without_braces(std::string text);

/// While it lives, this thread's conditions on sizes go to the builder.
class RuleScope {
 public:
  explicit RuleScope(ir::Builder& builder);
  RuleScope(const RuleScope&) = delete;
  RuleScope& operator=(const RuleScope&) = delete;
  ~RuleScope();

 private:
  ir::Builder* outer_;
};

/// Runs a user's code. What that throws becomes an Error with `context` before its message.
template <class Rule>
auto run_rule(ir::Builder& builder, const std::string& context, const Rule& rule) {
  const RuleScope scope(builder);
  try {
    return rule();
  } catch (const Error& error) {
    throw within(context, error);
  } catch (const std::exception& error) {
    fail("{}: {}", context, printable(error.what()));
  }
}

}  // namespace ferrule::custom
