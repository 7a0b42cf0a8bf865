#include <algorithm>

#include "import/aten/operators.h"
#include "import/aten/promotion.h"
#include "import/common/einsum.h"
#include "import/common/formulas.h"
#include "ir/ops/matmul.h"
#include "ir/ops/movement.h"
#include "ir/ops/quantize.h"
#include "ir/ops/reduce.h"

namespace ferrule::aten {
namespace {

/// The argument in that place, which must have that rank.
Value operand(Call& c, size_t position, int rank) {
  const Value x = c.tensor(c.name_at(position));
  require_rank(x, rank, c.name_at(position));
  return x;
}

/// The product of two arguments in a row. Unlike matmul, it does not broadcast.
template <int kLeftRank, int kRightRank>
Value product_at(Call& c, size_t first) {
  const Value a = operand(c, first, kLeftRank);
  const Value b = operand(c, first + 1, kRightRank);
  if (kLeftRank == 3)
    c.builder().require_equal(a.extent(0), b.extent(0), "the batch sizes differ: {} and {}");
  return matmul(a, b);
}

template <int kLeftRank, int kRightRank>
Item multiply(Call& c) {
  return product_at<kLeftRank, kRightRank>(c, 0);
}

/// beta * self + alpha * y. With a beta of 0, not even a NaN in self counts.
Value added_to_self(Call& c, Value y) {
  const auto scaled = [&](Value x, const Number& factor) {
    return factor.known() == 1.0 ? x : x * factor.as_tensor(c.builder(), x.dtype());
  };
  const Value self = c.tensor("self");
  require_fits(self, y.shape(), "self");
  y = scaled(y, c.number("alpha"));
  return c.number("beta").known() == 0.0 ? y : assume_shape(y + scaled(self, c.number("beta")), y.shape());
}

template <int kLeftRank, int kRightRank>
Item multiply_add(Call& c) {
  return added_to_self(c, product_at<kLeftRank, kRightRank>(c, 1));
}

Item addbmm(Call& c) {
  return added_to_self(c, reduce(ReduceKind::kSum, product_at<3, 3>(c, 1), {0}, /*keep_axes=*/false));
}

Value outer_at(Call& c, size_t first) {
  const Value a = operand(c, first, 1);
  const Value b = operand(c, first + 1, 1);
  const DType dtype = promote_types(a.dtype(), b.dtype());
  return binary(dtype == DType::kBool ? BinaryKind::kAnd : BinaryKind::kMul, unsqueeze(cast(a, dtype), {1}),
                cast(b, dtype));
}

Item outer(Call& c) { return outer_at(c, 0); }
Item addr(Call& c) { return added_to_self(c, outer_at(c, 1)); }
Item matmul_op(Call& c) { return matmul(c.tensor("self"), c.tensor("other")); }
Item int_mm(Call& c) { return integer_matmul(operand(c, 0, 2), operand(c, 1, 2), {}, {}); }

Value with_bias(Call& c, Value y) { return c.has("bias") ? y + c.tensor("bias") : y; }

Item linear(Call& c) {
  const Value weight = c.tensor("weight");
  if (weight.rank() != 1) require_rank(weight, 2, "weight");
  return with_bias(c, matmul(c.tensor("input"), move_axis(weight, 0, -1)));
}

Item bilinear(Call& c) {
  require_rank(c.tensor("weight"), 3, "weight");
  return with_bias(
      c, einsum("...i,oij,...j->...o", {c.tensor("input1"), c.tensor("weight"), c.tensor("input2")}));
}

/// What bilinear decomposes into.
Item trilinear(Call& c) {
  c.ignore({"unroll_dim"});
  Values factors;
  for (size_t i = 0; i < 3; ++i)
    factors.push_back(unsqueeze(c.tensor(c.name_at(i)), c.integers(c.name_at(3 + i))));
  std::string all;
  for (int axis = 0; axis < factors[0].rank(); ++axis) all += static_cast<char>('a' + axis);
  std::string kept = all;
  for (const int64_t axis : distinct_axes(factors[0], c.integers("sumdim")))
    std::erase(kept, all[static_cast<size_t>(axis)]);
  return einsum(fmt::format("{0},{0},{0}->{1}", all, kept), factors);
}

/// A mixture of experts: each run of rows, up to its offset, times a matrix of its own. Later rows give
/// zeros.
Item grouped_product(Call& c) {
  constexpr int64_t kMostGroups = 1024;
  const Value x = c.tensor(c.name_at(0));
  const Value weights = c.tensor(c.name_at(1));
  if (x.rank() != 2 || weights.rank() != 3 || !weights.extent(0).is_constant() ||
      weights.extent(0).constant() > kMostGroups)
    unsupported("only a matrix times a fixed number of matrices, at most {}, is supported", kMostGroups);
  const Value offsets = require_shape(c.tensor("offs"), {weights.extent(0)}, "the offsets");
  Values parts;
  Size done = 0;
  for (const Size& end : to_sizes(offsets, {0, x.extent(0).range().max})) {
    c.builder().require_nonnegative(end - done, "the offset {} comes after {}", {end, done});
    c.builder().require_nonnegative(x.extent(0) - end, "the offset {} lies past the {} rows",
                                    {end, x.extent(0)});
    parts.push_back(matmul(slice(x, 0, done, end - done), pick(weights, 0, std::ssize(parts))));
    done = end;
  }
  parts.push_back(full(c.builder(), {x.extent(0) - done, weights.extent(2)}, 0, x.dtype()));
  return assume_shape(ir::concat(parts, 0), {x.extent(0), weights.extent(2)});
}

/// For an equation of one operand.
bool sums_nothing(const std::string& equation) {
  const size_t arrow = equation.find("->");
  return std::ranges::all_of(equation.substr(0, arrow), [&](char letter) {
    if (arrow != std::string::npos) return letter == ' ' || equation.find(letter, arrow) != std::string::npos;
    return letter == ' ' || letter == '.' || std::ranges::count(equation, letter) == 1;
  });
}

Item einsum_op(Call& c) {
  c.ignore({"path"});
  Values factors = c.tensors("tensors");
  const DType dtype = result_type(Items(factors.begin(), factors.end()));
  for (Value& factor : factors) factor = cast(factor, dtype);
  const std::string equation = c.text("equation");
  const Value y = einsum(equation, factors);
  if (factors.size() != 1 || !sums_nothing(equation)) return y;
  // Its schema does not say that a permutation or a diagonal is a view.
  const Item given = c.item("tensors");
  const Tensor* base = given.as<Items>() != nullptr ? given.as<Items>()->front().as<Tensor>() : nullptr;
  if (base == nullptr) return y;
  return Tensor(y, *base, [equation](Value x) { return einsum(equation, {x}); });
}

/// Sums the products along pairs of axes. The other axes of `a` come first.
Value contracted(Value a, Value b, const Integers& a_axes, const Integers& b_axes) {
  if (a_axes.size() != b_axes.size()) fail("cannot pair {} axes with {}", a_axes.size(), b_axes.size());
  std::string kept;
  const auto term = [&](Value x, const Integers& axes, char first_letter) {
    std::string letters(x.shape().size(), ' ');
    char summed = 'A';
    for (const int64_t axis : distinct_axes(x, axes)) letters[static_cast<size_t>(axis)] = summed++;
    for (char& letter : letters) {
      if (letter == ' ') kept += letter = first_letter++;
    }
    return letters;
  };
  const std::string left = term(a, a_axes, 'a');
  const std::string right = term(b, b_axes, 'n');
  return einsum(fmt::format("{},{}->{}", left, right, kept), {a, b});
}

Item tensordot(Call& c) {
  return contracted(c.tensor("self"), c.tensor("other"), c.integers("dims_self"), c.integers("dims_other"));
}

Item inner(Call& c) {
  const Value a = c.tensor("self");
  const Value b = c.tensor("other");
  return a.rank() == 0 || b.rank() == 0 ? a * b : contracted(a, b, {-1}, {-1});
}

Item vecdot(Call& c) {
  return reduce(ReduceKind::kSum, c.tensor("x") * c.tensor("y"), {c.integer("dim")}, /*keep_axes=*/false);
}

Item multi_dot(Call& c) {
  const Values factors = c.tensors("tensors");
  if (factors.size() < 2) fail("it needs at least 2 tensors, but got {}", factors.size());
  Value y = factors.front();
  for (const Value factor : std::span(factors).subspan(1)) y = matmul(y, factor);
  return y;
}

Item kron(Call& c) {
  const DType dtype = result_type({c.item("self"), c.item("other")});
  Value a = cast(c.tensor("self"), dtype);
  Value b = cast(c.tensor("other"), dtype);
  a = unsqueeze(a, axis_range(0, b.rank() - a.rank()));
  b = unsqueeze(b, axis_range(0, a.rank() - b.rank()));
  Shape coarse;
  Shape fine;
  Shape shape;
  for (int axis = 0; axis < a.rank(); ++axis) {
    coarse.insert(coarse.end(), {a.extent(axis), 1});
    fine.insert(fine.end(), {1, b.extent(axis)});
    shape.push_back(a.extent(axis) * b.extent(axis));
  }
  return reshape(reshape(a, coarse) * reshape(b, fine), shape);
}

Item cross(Call& c) {
  const Value a = c.tensor("self");
  const Value b = c.tensor("other");
  require_rank(b, a.rank(), "other");
  const int axis = a.axis(c.integer("dim", std::ranges::find(a.shape(), Size(3)) - a.shape().begin()));
  const auto turned = [&](Value x, int64_t by) {
    c.builder().require_equal(x.extent(axis), 3, "a vector has {} elements, but needs {}");
    return ir::concat({slice(x, axis, by, 3 - by), slice(x, axis, 0, by)}, axis);
  };
  return turned(a, 1) * turned(b, 2) - turned(a, 2) * turned(b, 1);
}

constexpr Row kRows[] = {
    {"aten::_int_mm(Tensor self, Tensor mat2)", int_mm},
    {"aten::_trilinear(Tensor i1, Tensor i2, Tensor i3, int[] expand1, int[] expand2, int[] expand3, int[] "
     "sumdim, int unroll_dim=1)",
     trilinear},
    {"aten::addbmm(Tensor self, Tensor batch1, Tensor batch2, *, Scalar beta=1, Scalar alpha=1)", addbmm},
    {"aten::addmm(Tensor self, Tensor mat1, Tensor mat2, *, Scalar beta=1, Scalar alpha=1)",
     multiply_add<2, 2>},
    {"aten::addmv(Tensor self, Tensor mat, Tensor vec, *, Scalar beta=1, Scalar alpha=1)",
     multiply_add<2, 1>},
    {"aten::addr(Tensor self, Tensor vec1, Tensor vec2, *, Scalar beta=1, Scalar alpha=1)", addr},
    {"aten::baddbmm(Tensor self, Tensor batch1, Tensor batch2, *, Scalar beta=1, Scalar alpha=1)",
     multiply_add<3, 3>},
    {"aten::bilinear(Tensor input1, Tensor input2, Tensor weight, Tensor? bias=None)", bilinear},
    {"aten::bmm(Tensor self, Tensor mat2)", multiply<3, 3>},
    {"aten::cross(Tensor self, Tensor other, int? dim=None)", cross},
    {"aten::linalg_cross(Tensor self, Tensor other, *, int dim=-1)", cross},
    {"aten::dot(Tensor self, Tensor tensor)", multiply<1, 1>},
    {"aten::vdot(Tensor self, Tensor other)", multiply<1, 1>},
    {"aten::_grouped_mm(Tensor self, Tensor mat2, Tensor? offs=None, Tensor? bias=None, ScalarType? "
     "out_dtype=None)",
     grouped_product},
    {"transformers::grouped_mm_fallback(Tensor input, Tensor weight, Tensor offs)", grouped_product},
    {"aten::einsum(str equation, Tensor[] tensors, *, int[]? path=None)", einsum_op},
    {"aten::inner(Tensor self, Tensor other)", inner},
    {"aten::kron(Tensor self, Tensor other)", kron},
    {"aten::linalg_multi_dot(Tensor[] tensors)", multi_dot},
    {"aten::linalg_vecdot(Tensor x, Tensor y, *, int dim=-1)", vecdot},
    {"aten::linear(Tensor input, Tensor weight, Tensor? bias=None)", linear},
    {"aten::matmul(Tensor self, Tensor other)", matmul_op},
    {"aten::linalg_matmul(Tensor self, Tensor other)", matmul_op},
    {"aten::mm(Tensor self, Tensor mat2)", multiply<2, 2>},
    {"aten::mv(Tensor self, Tensor vec)", multiply<2, 1>},
    {"aten::outer(Tensor self, Tensor vec2)", outer},
    {"aten::ger(Tensor self, Tensor vec2)", outer},
    {"aten::tensordot(Tensor self, Tensor other, int[] dims_self, int[] dims_other)", tensordot},
};

}  // namespace

extern constexpr Family kProductFamily{"Matrix products", kRows};

}  // namespace ferrule::aten
