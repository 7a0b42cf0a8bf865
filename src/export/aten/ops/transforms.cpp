#include <numbers>

#include "export/aten/table.h"
#include "ir/ops/transforms.h"

namespace ferrule::edge {
namespace {

/// No core operator has running products. Each pass doubles how far back they reach.
Value running_product(Value x, int axis) {
  ir::Builder& builder = x.builder();
  const Value length = size_scalar(builder, x.extent(axis));
  const Value position = iota(builder, x.extent(axis));
  return ir::loop({length > 1, int64_scalar(builder, 1), x}, [&](const Values& now) {
    const Value earlier = gather(now[2], maximum(position - now[1], 0), axis);
    const Value reaches = with_trailing_axes(position >= now[1], x.rank() - axis);
    return Values{2 * now[1] < length, 2 * now[1], where(reaches, now[2] * earlier, now[2])};
  })[2];
}

Values accumulate_row(const Site& s) {
  const auto& op = s.op<ir::Accumulate>();
  const bool sums = op.kind == ReduceKind::kSum;
  const auto in_order = [&](Value x) { return op.reverse ? flipped(s, x, op.axis) : x; };
  Value x = in_order(s.input(0));
  if (op.exclusive) {
    Shape before(x.shape().size());
    before[static_cast<size_t>(op.axis)] = 1;
    const Value identity = s.builder().scalar(sums ? 0 : 1, x.dtype());
    x = assume_shape(pad(x, before, Shape(before.size()), PadKind::kConstant, identity), x.shape());
  }
  return {in_order(sums ? s.call(x.type(), "aten::cumsum", {x, op.axis}, {{"dtype", x.dtype()}})
                        : running_product(x, op.axis))};
}

struct Complex {
  Value real;
  Value imaginary;

  Complex each(const std::function<Value(Value)>& change) const { return {change(real), change(imaginary)}; }
};

Complex complex_product(const Complex& a, const Complex& b, Value (*times)(Value, Value)) {
  return {times(a.real, b.real) - times(a.imaginary, b.imaginary),
          times(a.real, b.imaginary) + times(a.imaginary, b.real)};
}

/// [rows, columns], with exp(±2 pi i j k / length) at j and k.
Complex roots_of_unity(const Site& s, const Size& rows, const Size& columns, const Size& length) {
  ir::Builder& builder = s.builder();
  const Value period = size_scalar(builder, max(length, 1));
  const Value steps =
      binary(BinaryKind::kRem, positions(builder, rows, 0, 2) * iota(builder, columns), period);
  const double turn = (s.op<ir::Fourier>().inverse ? 2 : -2) * std::numbers::pi;
  const Value angle = cast(steps, DType::kFloat64) / cast(period, DType::kFloat64) * turn;
  return {cast(unary(angle, UnaryKind::kCos), s.type().dtype),
          cast(unary(angle, UnaryKind::kSin), s.type().dtype)};
}

/// The factor of a length whose transform is one product of matrices. 1 if that is the whole length's.
int64_t radix_of(const Size& length) {
  constexpr int64_t kLargestRadix = 64;
  if (!length.is_constant() || length.constant() <= kLargestRadix) return 1;
  int64_t radix = kLargestRadix / 2;
  while (length.constant() % radix != 0) --radix;
  return radix;
}

/// Of each row of a matrix, by Cooley and Tukey's split.
Complex transform_rows(const Site& s, const Complex& x) {
  const Size rows = x.real.extent(0);
  const Size length = x.real.extent(1);
  const int64_t radix = radix_of(length);
  if (radix == 1) return complex_product(x, roots_of_unity(s, length, length, length), ir::matmul);
  const Size rest = floor_div(length, radix);
  const auto swapped = [&](const Complex& z, const Size& first, const Size& second) {
    return z.each([&](Value part) {
      return reshape(move_axis(reshape(part, {rows, first, second}), 1, 2), {rows * second, first});
    });
  };
  const Complex columns = transform_rows(s, swapped(x, radix, rest));
  const Complex turned =
      complex_product(columns.each([&](Value part) {
        return reshape(part, {rows, rest, radix});
      }),
                      roots_of_unity(s, rest, radix, length), [](Value a, Value b) { return a * b; });
  const Complex y = swapped(transform_rows(s, swapped(turned, rest, radix)), radix, rest);
  return y.each([&](Value part) { return reshape(part, {rows, length}); });
}

Values fourier_row(const Site& s) {
  const Value x = s.input(0);
  const Shape matrix{product(extents(x, 0, x.rank() - 2)), x.extent(-2)};
  const Complex y = transform_rows(s, {reshape(pick(x, -1, 0), matrix), reshape(pick(x, -1, 1), matrix)});
  return {reshape(ir::concat({unsqueeze(y.real, {2}), unsqueeze(y.imaginary, {2})}, 2), x.shape())};
}

/// Gauss's elimination, with the largest pivot of each column.
Values determinant_row(const Site& s) {
  ir::Builder& builder = s.builder();
  const Size& order = s.input(0).extent(-1);
  const Size count = product(s.type().shape);
  const Value member = positions(builder, count, 0, 2);
  const Value position = iota(builder, order);
  const Values start{reshape(s.input(0), {count, order, order}),
                     full(builder, {count, 1}, 1, s.type().dtype)};
  const Values last = carry_through(order, start, [&](Value column, const Values& now) {
    const Value best =
        arg_reduce(where(position >= column, abs(gather(now[0], column, 2)), -1), 1, false, false);
    const Value sources =
        where(equals(position, column), best, where(equals(position, best), column, position));
    const Value swapped = index(now[0], {member, sources});
    const Value row = gather(swapped, column, 1);
    const Value pivot = unsqueeze(gather(row, column, 1), {1});
    const Value factors =
        where((position > column) & ~equals(pivot, 0), gather(swapped, column, 2) / pivot, 0);
    return Values{swapped - unsqueeze(factors, {2}) * unsqueeze(row, {1}),
                  now[1] * where(equals(best, column), pivot, -pivot)};
  });
  return {reshape(last[1], s.type().shape)};
}

constexpr Row kTransformTable[] = {
    {"accumulate", accumulate_row}, {"fourier", fourier_row}, {"determinant", determinant_row}};

}  // namespace

constexpr std::span<const Row> kTransformRows = kTransformTable;

}  // namespace ferrule::edge
