#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>

#include "import/aten/item.h"
#include "import/aten/schema.h"

namespace ferrule::aten {

/// One use of an operator, as its function sees it: arguments by their names in the schema, with defaults
/// filled in. It notes which the function asks for, so that one which it does not know is refused and not
/// ignored. A getter fails on None, unless it says otherwise.
class Call {
 public:
  /// Fails if the arguments do not fit the schema, which outlives the call.
  Call(ir::Builder& builder, const Schema& schema, const Items& arguments, const Keywords& keywords);

  ir::Builder& builder() const { return *builder_; }
  const Schema& schema() const { return *schema_; }

  /// Whether this overload has such a parameter, and its argument is not None.
  bool has(std::string_view name) const;
  /// None if it is not has().
  Item item(std::string_view name);
  /// The argument in that place, for functions that serve operators which name it differently.
  std::string_view name_at(size_t position) const { return schema_->parameters.at(position).name; }

  /// A number counts as a tensor of its default type: see promotion.h for arithmetic.
  Value tensor(std::string_view name);
  /// Absent if it is not has().
  Value optional_tensor(std::string_view name) { return has(name) ? tensor(name) : Value(); }
  /// An element that is None is absent.
  Values tensors(std::string_view name);

  Number number(std::string_view name);
  Size size(std::string_view name);
  /// Empty if it is not has(). With `count`, one element stands for that many, and any other number is wrong.
  Shape sizes(std::string_view name, size_t count = 0);

  // These must be known when compiling.
  int64_t integer(std::string_view name);
  int64_t integer(std::string_view name, int64_t fallback) { return has(name) ? integer(name) : fallback; }
  Integers integers(std::string_view name, size_t count = 0);
  double real(std::string_view name);
  double real(std::string_view name, double fallback) { return has(name) ? real(name) : fallback; }
  std::vector<double> reals(std::string_view name);
  /// False if it is not has().
  bool flag(std::string_view name) { return has(name) && real(name) != 0; }
  /// Empty if it is not has().
  std::string text(std::string_view name);
  DType dtype(std::string_view name, DType fallback);

  /// For arguments that cannot change the result. Layouts, devices, memory formats, generators, pin_memory
  /// and non_blocking need no mention.
  void ignore(std::initializer_list<std::string_view> names);

  /// Changes a tensor in place. `value` is converted to its type, and broadcast to its shape.
  void write(std::string_view name, Value value);

  /// Fails if an argument that nothing asked for is not its default.
  void require_understood() const;
  /// The same call on another first argument.
  Call with_first(Item first) const;

 private:
  std::optional<size_t> position_of(std::string_view name) const;
  Items elements(std::string_view name, size_t count);

  ir::Builder* builder_;
  const Schema* schema_;
  Items arguments_;
  std::vector<bool> is_settled_;
};

/// Changes a tensor in place, as Call::write does.
void write_to(const Tensor& tensor, Value value);

/// An argument that holds no Reference.
Item literal(const Argument& argument);

}  // namespace ferrule::aten
