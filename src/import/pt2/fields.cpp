#include "import/pt2/fields.h"

#include "base/checked.h"
#include "import/aten/item.h"
#include "ir/budget.h"

namespace ferrule::pt2 {
namespace {

[[noreturn]] void refuse_json(std::string_view expected, const Json& found) {
  invalid_file("the program is malformed: expected {}, but found JSON's {}", expected, found.type_name());
}

Json::const_iterator only_member(const Json& json) {
  if (!json.is_object() || json.size() != 1) refuse_json("an object with one key", json);
  return json.begin();
}

}  // namespace

void require_shallow(int depth) {
  require_within(&ferrule_limits::nesting, static_cast<uint64_t>(depth), "the program nests {} deep");
}

Json parse_json(std::string_view text, std::string_view what) {
  Json json = Json::parse(text, nullptr, false);
  if (json.is_discarded()) invalid_file("{} is not valid JSON", what);
  return json;
}

const Json& member(const Json& object, const std::string& key) {
  const Json* found = find_member(object, key);
  if (found == nullptr) invalid_file("the program is malformed: {} is missing", in_quotes(key));
  return *found;
}

const Json* find_member(const Json& object, const std::string& key) {
  if (!object.is_object()) refuse_json("an object with " + in_quotes(key), object);
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

const Json::array_t& array_of(const Json& json) {
  if (!json.is_array()) refuse_json("a list", json);
  return json.get_ref<const Json::array_t&>();
}

const std::string& string_of(const Json& json) {
  if (!json.is_string()) refuse_json("a string", json);
  return json.get_ref<const std::string&>();
}

int64_t integer_of(const Json& json) {
  if (!json.is_number_integer() || (json.is_number_unsigned() && json.get<uint64_t>() > kInt64Max))
    refuse_json("an integer of 64 bits", json);
  return json.get<int64_t>();
}

DType dtype_of(const Json& json) {
  const int64_t number = integer_of(json);
  // These are numbered as in c10::ScalarType, but from 1.
  if (number >= 1 && number <= 12) return aten::dtype_of_scalar_type(number - 1);
  if (number == 13) return DType::kBFloat16;
  if (number == 28) return DType::kUInt16;
  if (number == 34) return DType::kUInt32;
  if (number == 35) return DType::kUInt64;
  if (number >= 29 && number <= 33) unsupported("float8 element types are not supported");
  unsupported("the element type that the file numbers {} is not supported", number);
}

std::optional<DType> complex_part_of(const Json& json) {
  const int64_t number = integer_of(json);
  if (number == 10) return DType::kFloat32;
  if (number == 11) return DType::kFloat64;
  return std::nullopt;
}

Choice::Choice(const Json& json) : kind(only_member(json).key()), value(only_member(json).value()) {}

std::optional<std::vector<int64_t>> example_sizes(const Json& sizes) {
  std::vector<int64_t> numbers;
  for (const Json& size : array_of(sizes)) {
    const Choice choice(size);
    const Json* example = choice.kind == "as_int" ? &size : find_member(choice.value, "hint");
    if (example == nullptr) return std::nullopt;
    numbers.push_back(integer_of(Choice(*example).value));
  }
  return numbers;
}

}  // namespace ferrule::pt2
