// The calls of PyTorch's operators that are in the formulas of export/aten which this table falls back on.
#include "export/coreml/table.h"

namespace ferrule::coreml {
namespace {

const Given& given(const Site& s, size_t index) { return s.op<edge::AtenCall>().arguments.at(index); }

Values isnan_row(const Site& s) { return {~equals(s.input(0), s.input(0))}; }

Values flip_row(const Site& s) { return becomes(s, "reverse", {{"x", s.input(0)}, {"axes", given(s, 1)}}); }

Value along_last_axis(const Site& s, Value x, Value places) {
  return call(s, {x.dtype(), places.shape()}, "gather_along_axis",
              {{"x", x}, {"indices", places}, {"axis", x.rank() - 1}});
}

Values gather_along_row(const Site& s) { return {along_last_axis(s, s.input(0), s.input(1))}; }

Values topk_row(const Site& s) {
  const Value x = s.input(0);
  const Size& count = s.type().shape.back();
  const bool ascending = !std::get<bool>(given(s, 3).value);
  if (count.is_constant()) {
    return call_many(s.builder(), s.op<edge::AtenCall>().types, "topk",
                     {{"x", x}, {"k", count}, {"axis", x.rank() - 1}, {"ascending", ascending}});
  }
  const Value order = call(s, {DType::kInt64, x.shape()}, "argsort",
                           {{"x", x}, {"axis", x.rank() - 1}, {"ascending", ascending}});
  const Value places = slice(order, -1, 0, count);
  return {along_last_axis(s, x, places), places};
}

Values drawn(const Site& s, std::string_view op, const char* first, const char* second) {
  constexpr int kNewSeed = -1;
  const Shape flat{product(s.type().shape)};
  return {reshape(call(s, {DType::kFloat32, flat}, op,
                       {{"shape", flat}, {first, 0.0}, {second, 1.0}, {"seed", kNewSeed}}),
                  s.type().shape)};
}

Values rand_row(const Site& s) { return drawn(s, "random_uniform", "low", "high"); }
Values randn_row(const Site& s) { return drawn(s, "random_normal", "mean", "stddev"); }

constexpr Row kBorrowedTable[] = {
    {"aten::isnan", isnan_row}, {"aten::flip", flip_row}, {"aten::gather", gather_along_row},
    {"aten::topk", topk_row},   {"aten::rand", rand_row}, {"aten::randn", randn_row},
};

}  // namespace

constexpr std::span<const Row> kBorrowedRows = kBorrowedTable;

}  // namespace ferrule::coreml
