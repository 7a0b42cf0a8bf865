#include "export/aten/table.h"
#include "ir/ops/random.h"

namespace ferrule::edge {
namespace {

Values sizes_row(const Site& s) {
  const auto filled = [&](const Shape& shape, const Size& size) {
    if (size.is_constant()) return reshape(int64_scalar(s.builder(), size.constant()), shape);
    return s.call({DType::kInt64, shape}, "aten::full", {shape, size}, {{"dtype", DType::kInt64}});
  };
  const Shape& elements = s.op<ir::Sizes>().elements;
  if (elements.size() == 1) return {cast(filled(s.type().shape, elements[0]), s.type().dtype)};
  Values parts;
  for (const Size& element : elements) parts.push_back(filled({1}, element));
  return {cast(reshape(concat(parts, 0), s.type().shape), s.type().dtype)};
}

Values iota_row(const Site& s) {
  return s.becomes("aten::arange.start_step", {0, s.op<ir::Iota>().count}, {{"dtype", DType::kInt64}});
}

Values hold_row(const Site& s) { return {s.input(0)}; }

Values random_row(const Site& s) {
  const auto* draw = s.node().as<ir::Draw>();
  const ir::Random& op = draw != nullptr ? draw->random : s.op<ir::Random>();
  return s.becomes(op.normal ? "aten::randn" : "aten::rand", {op.shape}, {{"dtype", DType::kFloat32}});
}

constexpr Row kLastTable[] = {
    {"sizes", sizes_row}, {"iota", iota_row},     {"hold", hold_row},
    {"draw", random_row}, {"random", random_row},
};

}  // namespace

constexpr std::span<const Row> kLastRows = kLastTable;

}  // namespace ferrule::edge
