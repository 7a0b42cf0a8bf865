#include "import/aten/operators.h"

namespace ferrule::aten {
namespace {

Item get_item(Call& c) {
  const Item whole = c.item("a");
  const auto* list = whole.as<Items>();
  if (list == nullptr) fail("only a list or a tuple has items, and this is {}", whole.describe());
  const int64_t index = c.integer("b");
  if (index < -std::ssize(*list) || index >= std::ssize(*list))
    fail("there is no item {} among {}", index, list->size());
  return (*list)[static_cast<size_t>(index < 0 ? index + std::ssize(*list) : index)];
}

constexpr Row kRows[] = {
    {"_operator::getitem(Any a, int b)", get_item},
};

}  // namespace

extern constexpr Family kTupleFamily{"Tuples", kRows};

}  // namespace ferrule::aten
