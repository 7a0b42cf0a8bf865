// What an argument or a result is while a graph is built.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "import/aten/program.h"
#include "import/aten/tensor.h"

namespace ferrule::aten {

/// A Python number, perhaps known only at run time.
struct Number {
  /// In the order of promotion.
  enum class Kind : uint8_t { kBool, kInteger, kReal };

  static Number of_bool(const Size& holds) { return {Kind::kBool, holds}; }
  static Number of_integer(const Size& size) { return {Kind::kInteger, size}; }
  static Number of_real(double real) { return {Kind::kReal, 0, real}; }
  /// The one element of a tensor. An integer or a bool becomes a size.
  static Number read(Value x);

  /// Nothing unless it is known when compiling.
  std::optional<double> known() const;
  /// Of rank 0, converted as a cast would.
  Value as_tensor(ir::Builder& builder, DType dtype) const;
  /// bool, int64 or float32.
  DType default_dtype() const;

  Kind kind = Kind::kInteger;
  /// For a bool or an integer.
  Size size;
  double real = 0;
  /// In place of `real`: a float64 of rank 0.
  Value computed;
};

/// A complex tensor, as two real ones of one type and shape. See complex.h.
struct Complex {
  Tensor real;
  Tensor imaginary;
};

/// None, a number, a string, an element type, a tensor, a list or a graph.
class Item {
 public:
  using List = std::vector<Item>;

  // So that an operator's function returns what it has.
  // NOLINTBEGIN(google-explicit-constructor)
  Item() = default;
  /// An absent value gives None.
  Item(Value x);
  Item(const Values& xs) : value_(List(xs.begin(), xs.end())) {}
  Item(Tensor tensor) : value_(std::move(tensor)) {}
  Item(Complex tensor) : value_(std::move(tensor)) {}
  Item(Number number) : value_(std::move(number)) {}
  Item(List list) : value_(std::move(list)) {}
  Item(std::string text) : value_(std::move(text)) {}
  Item(DType dtype) : value_(dtype) {}
  Item(std::shared_ptr<const Graph> graph) : value_(std::move(graph)) {}
  // NOLINTEND(google-explicit-constructor)

  bool is_none() const { return value_.index() == 0; }
  template <class T>
  const T* as() const {
    return std::get_if<T>(&value_);
  }

  /// A tensor's value now, or a number as a tensor of its default type. Fails for anything else.
  Value to_value(ir::Builder& builder) const;
  /// The same, but a float keeps its 64 bits, so that Number::read gives it back.
  Value to_exact_value(ir::Builder& builder) const;
  /// For a message, as "a list" or "a tensor float32[2]".
  std::string describe() const;

 private:
  std::variant<std::monostate, Number, std::string, DType, Tensor, List, std::shared_ptr<const Graph>,
               Complex>
      value_;
};

using Items = Item::List;
using Keywords = std::vector<std::pair<std::string, Item>>;

/// For the number that c10::ScalarType gives a type, as .pte files and integer arguments do. Refuses one that
/// Ferrule lacks, by name.
DType dtype_of_scalar_type(int64_t scalar_type);

}  // namespace ferrule::aten
