// Operators that work element by element. Their inputs broadcast against each other as in NumPy.
#pragma once

#include <concepts>

#include "base/kinds.h"
#include "ir/op.h"

namespace ferrule::ir {

/// A function of one variable. base/kinds.h says what its parameters mean.
struct Function {
  UnaryKind kind = UnaryKind::kIdentity;
  float alpha = 0;
  float beta = 0;

  std::string to_string() const;
};

struct Elementwise : Op {
  AxisMap axes(const Node& node) const override;
  Size flops(const Node& node) const override { return product(node.output().shape()); }
};

struct Unary final : Elementwise {
  Function function;

  std::string_view name() const override { return "unary"; }
  std::string attributes() const override { return function.to_string(); }
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
  Value simplify(const Values& inputs) const override;
};

struct Binary final : Elementwise {
  BinaryKind kind = BinaryKind::kAdd;

  std::string_view name() const override { return "binary"; }
  std::string attributes() const override;
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
};

struct Compare final : Elementwise {
  CompareKind kind = CompareKind::kEqual;

  std::string_view name() const override { return "compare"; }
  std::string attributes() const override;
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
};

/// Inputs: a bool condition, the value where it holds, and the value where it does not.
struct Select final : Elementwise {
  std::string_view name() const override { return "select"; }
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
};

struct Cast final : Elementwise {
  DType dtype = DType::kNone;

  std::string_view name() const override { return "cast"; }
  std::string attributes() const override { return name_of(dtype); }
  std::vector<Type> infer(const Values& inputs, Builder& builder) const override;
  Value simplify(const Values& inputs) const override;
};

Value unary(Value x, const Function& function);
inline Value unary(Value x, UnaryKind kind, float alpha = 0, float beta = 0) {
  return unary(x, {kind, alpha, beta});
}

/// A value, or a number that takes the type of the value beside it.
struct Operand {
  Operand(Value value) : value(value) {}  // NOLINT(google-explicit-constructor)
  template <class T>
  requires std::integral<T> || std::floating_point<T> Operand(
      T number)  // NOLINT(google-explicit-constructor)
      : number(static_cast<double>(number)) {}

  Value value;
  double number = 0;
};

/// At least one operand is a value. Two values must have the same type.
Value binary(BinaryKind kind, const Operand& a, const Operand& b);
Value compare(CompareKind kind, const Operand& a, const Operand& b);
Value where(Value condition, const Operand& a, const Operand& b);
Value cast(Value x, DType dtype);

inline Value operator-(Value x) { return unary(x, UnaryKind::kNeg); }
inline Value operator~(Value x) { return unary(x, UnaryKind::kNot); }
inline Value operator+(const Operand& a, const Operand& b) { return binary(BinaryKind::kAdd, a, b); }
inline Value operator-(const Operand& a, const Operand& b) { return binary(BinaryKind::kSub, a, b); }
inline Value operator*(const Operand& a, const Operand& b) { return binary(BinaryKind::kMul, a, b); }
inline Value operator/(const Operand& a, const Operand& b) { return binary(BinaryKind::kDiv, a, b); }
inline Value operator&(const Operand& a, const Operand& b) { return binary(BinaryKind::kAnd, a, b); }
inline Value operator|(const Operand& a, const Operand& b) { return binary(BinaryKind::kOr, a, b); }
inline Value operator<(const Operand& a, const Operand& b) { return compare(CompareKind::kLess, a, b); }
inline Value operator>(const Operand& a, const Operand& b) { return b < a; }
inline Value operator<=(const Operand& a, const Operand& b) { return compare(CompareKind::kLessEqual, a, b); }
inline Value operator>=(const Operand& a, const Operand& b) { return b <= a; }
inline Value equals(const Operand& a, const Operand& b) { return compare(CompareKind::kEqual, a, b); }
inline Value minimum(const Operand& a, const Operand& b) { return binary(BinaryKind::kMin, a, b); }
inline Value maximum(const Operand& a, const Operand& b) { return binary(BinaryKind::kMax, a, b); }
inline Value abs(Value x) { return unary(x, UnaryKind::kAbs); }
inline Value floor(Value x) { return unary(x, UnaryKind::kFloor); }
inline Value ceil(Value x) { return unary(x, UnaryKind::kCeil); }
inline Value sqrt(Value x) { return unary(x, UnaryKind::kSqrt); }
inline Value exp(Value x) { return unary(x, UnaryKind::kExp); }
inline Value log(Value x) { return unary(x, UnaryKind::kLog); }

/// For type rules. Each fails with the types that it was given.
void require_same_dtype(const Values& values);
void require_float(Value x);
void require_number(Value x);

}  // namespace ferrule::ir
