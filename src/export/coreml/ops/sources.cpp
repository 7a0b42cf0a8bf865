#include "export/coreml/table.h"

namespace ferrule::coreml {
namespace {

Values sizes_row(const Site& s) {
  const Shape& elements = s.op<ir::Sizes>().elements;
  const Value vector = call(s, {DType::kInt32, {std::ssize(elements)}}, kAlias, {{"x", elements}});
  return {cast(reshape(vector, s.type().shape), s.type().dtype)};
}

Values iota_row(const Site& s) {
  return becomes(s, "range_1d", {{"start", 0}, {"end", s.op<ir::Iota>().count}, {"step", 1}});
}

constexpr Row kSourceTable[] = {{"sizes", sizes_row}, {"iota", iota_row}};

}  // namespace

constexpr std::span<const Row> kSourceRows = kSourceTable;

}  // namespace ferrule::coreml
