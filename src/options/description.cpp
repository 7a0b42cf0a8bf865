#include "options/description.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "import/source_file.h"
#include "ir/error.h"
#include "options/json_file.h"
#include "options/npy_reader.h"

namespace ferrule {
namespace {

/// Up to here a double holds every integer.
constexpr double kLargestExactReal = 0x1p53;

/// A value in a description, and where it stands.
struct Field {
  [[noreturn]] void refuse(std::string_view expected) const {
    invalid_file("{} must be {}, but is {}", place.empty() ? "a description" : place, expected,
                 excerpt(value.dump()));
  }

  Field item(size_t index) const { return {value[index], fmt::format("{}[{}]", place, index), folder}; }

  std::vector<std::pair<std::string, Field>> members() const {
    if (!value.is_object()) refuse("an object, between { and }");
    std::vector<std::pair<std::string, Field>> result;
    for (const auto& [key, member] : value.get_ref<const JsonValue::object_t&>())
      result.emplace_back(key, Field{member, place_of_member(place, key), folder});
    return result;
  }

  /// Scripts write 16000.0 and 16e3.
  int64_t integer(int64_t least, int64_t most, std::string_view expected) const {
    if (!value.is_number()) refuse(expected);
    const auto real = value.get<double>();
    if (value.is_number_float() && (real != std::floor(real) || std::abs(real) >= kLargestExactReal))
      refuse(expected);
    const auto number = value.get<int64_t>();
    if ((number < 0) != (real < 0) || number < least || number > most) refuse(expected);
    return number;
  }

  const JsonValue& value;
  std::string place;
  const std::filesystem::path& folder;
};

// ---- Reading: one function for each type that an option has ----

void read_value(const Field& field, bool& flag) {
  if (!field.value.is_boolean()) field.refuse("true or false");
  flag = field.value.get<bool>();
}

void read_value(const Field& field, int64_t& number) {
  number = field.integer(-INT64_MAX, INT64_MAX, "a whole number");
}

void read_value(const Field& field, uint32_t& number) {
  number = static_cast<uint32_t>(field.integer(1, INT32_MAX, "a whole number from 1 to 2147483647"));
}

void read_value(const Field& field, std::string& name) {
  if (!field.value.is_string()) field.refuse("a string");
  name = field.value.get<std::string>();
}

void read_value(const Field& field, std::vector<std::string>& names) {
  if (field.value.is_string()) return read_value(field, names.emplace_back());
  if (!field.value.is_array()) field.refuse("a name or a list of names");
  for (size_t i = 0; i < field.value.size(); ++i) read_value(field.item(i), names.emplace_back());
}

void read_value(const Field& field, std::vector<Extent>& shape) {
  if (!field.value.is_array()) field.refuse(R"(a list such as ["batch", 3, 224, 224])");
  for (size_t i = 0; i < field.value.size(); ++i) {
    const auto* name = field.value[i].get_ptr<const std::string*>();
    // A number between quotes would become a dimension of that name, and leave the size open.
    if (name != nullptr && name->find_first_not_of("0123456789.+- ") != std::string::npos) {
      shape.emplace_back(*name);
    } else {
      shape.emplace_back(field.item(i).integer(0, INT64_MAX, "a size without quotes, or a dimension's name"));
    }
  }
}

void read_value(const Field& field, Bounds& bounds) {
  constexpr std::string_view kPair = "a pair [min, max] that does not fall, or one size";
  const auto size = [](const Field& end) { return end.integer(0, INT64_MAX, "a whole number from 0 up"); };
  if (field.value.is_number()) {
    bounds = {size(field), size(field)};
    return;
  }
  if (!field.value.is_array() || field.value.size() != 2) field.refuse(kPair);
  bounds = {size(field.item(0)), size(field.item(1))};
  if (bounds.min > bounds.max) field.refuse(kPair);
}

void gather_elements(const Field& field, std::span<const int64_t> shape,
                     std::vector<const JsonValue*>& elements) {
  if (shape.empty()) {
    if (!field.value.is_number() && !field.value.is_boolean()) field.refuse("a number, true or false");
    return elements.push_back(&field.value);
  }
  if (!field.value.is_array() || std::ssize(field.value) != shape[0])
    field.refuse(fmt::format("a list of {}, like the first beside it", shape[0]));
  for (size_t i = 0; i < field.value.size(); ++i) gather_elements(field.item(i), shape.subspan(1), elements);
}

/// False if a T cannot hold them all exactly.
template <class T>
bool store_elements(const std::vector<const JsonValue*>& elements, ferrule_dtype dtype,
                    ConstantInput& constant) {
  std::vector<T> values;
  for (const JsonValue* element : elements) {
    if (element->is_boolean()) {
      values.push_back(element->get<bool>() ? 1 : 0);
      continue;
    }
    if (std::is_integral_v<T> && element->is_number_float()) return false;
    const auto real = element->get<double>();
    values.push_back(element->get<T>());
    if ((static_cast<double>(values.back()) < 0) != (real < 0)) return false;
    if (!std::is_integral_v<T> && element->is_number_integer() && std::abs(real) >= kLargestExactReal)
      return false;
  }
  const auto bytes = std::as_bytes(std::span(values));
  constant.dtype = dtype;
  constant.bytes.assign(bytes.begin(), bytes.end());
  return true;
}

ConstantInput read_constant_file(const Field& field) {
  const auto name = field.value.get<std::string>();
  const std::filesystem::path path = field.folder / name;
  if (std::error_code ignored;
      name.find('\0') != std::string::npos ||
      (!name.ends_with(".npy") && !std::filesystem::is_regular_file(path, ignored))) {
    field.refuse("a number without quotes, a list, or the path of a .npy file");
  }
  try {
    return parse_npy(SourceFile::map(path).bytes);
  } catch (const Error& error) {
    throw within(field.place + ": " + printable(path.string()), error);
  }
}

void read_value(const Field& field, ConstantInput& constant) {
  if (field.value.is_string()) {
    constant = read_constant_file(field);
    return;
  }
  for (const JsonValue* list = &field.value; list->is_array(); list = &list->front()) {
    constant.shape.push_back(std::ssize(*list));
    if (list->empty()) break;
  }
  if (constant.shape.size() > FERRULE_MAX_RANK)
    invalid_file("{} has more than {} axes", field.place, FERRULE_MAX_RANK);
  std::vector<const JsonValue*> elements;
  gather_elements(field, constant.shape, elements);
  if (!store_elements<int64_t>(elements, FERRULE_INT64, constant) &&
      !store_elements<uint64_t>(elements, FERRULE_UINT64, constant) &&
      !store_elements<double>(elements, FERRULE_FLOAT64, constant)) {
    invalid_file("{} has numbers that no one type holds exactly", field.place);
  }
}

using NamePairs = std::vector<std::pair<std::string, std::string>>;

void read_value(const Field& field, NamePairs& pairs) {
  for (const auto& [name, member] : field.members()) read_value(member, pairs.emplace_back(name, "").second);
}

template <class T>
void read_value(const Field& field, std::map<std::string, T>& entries) {
  for (const auto& [name, member] : field.members()) read_value(member, entries[name]);
}

// ---- Writing: null stands for an option that is not given ----

template <class T>
JsonValue written_value(const T& value) {
  return value;
}

JsonValue written_value(uint32_t number) { return number == 0 ? JsonValue() : JsonValue(number); }
JsonValue written_value(const Bounds& bounds) { return {bounds.min, bounds.max}; }
JsonValue written_value(const std::map<std::string, ConstantInput>& /*constants*/) { return {}; }

JsonValue written_value(const std::vector<Extent>& shape) {
  JsonValue list = JsonValue::array();
  for (const Extent& extent : shape) std::visit([&](const auto& size) { list.push_back(size); }, extent);
  return list;
}

JsonValue written_value(const NamePairs& pairs) {
  JsonValue object = JsonValue::object();
  for (const auto& [first, second] : pairs) object[first] = second;
  return object;
}

template <class T>
JsonValue written_value(const std::map<std::string, T>& entries) {
  JsonValue object = JsonValue::object();
  for (const auto& [name, entry] : entries) object[name] = written_value(entry);
  return object;
}

// ---- The keys ----

struct Key {
  std::string_view name;
  void (*read)(const Field&, CompileOptions&);
  JsonValue (*write)(const CompileOptions&);
};

template <auto kOption>
constexpr Key key_for(std::string_view name) {
  return {name, [](const Field& field, CompileOptions& options) { read_value(field, options.*kOption); },
          [](const CompileOptions& options) { return written_value(options.*kOption); }};
}

/// Each is named as its keyword in Python.
constexpr Key kKeys[] = {
    key_for<&CompileOptions::shapes>("shapes"),
    key_for<&CompileOptions::dims>("dims"),
    key_for<&CompileOptions::constants>("constants"),
    key_for<&CompileOptions::outputs>("outputs"),
    key_for<&CompileOptions::state>("state"),
    key_for<&CompileOptions::stream>("stream"),
    key_for<&CompileOptions::sample_rate>("sample_rate"),
    key_for<&CompileOptions::backends>("backend"),
    key_for<&CompileOptions::place>("place"),
    key_for<&CompileOptions::fallback>("fallback"),
    key_for<&CompileOptions::precision>("precision"),
    key_for<&CompileOptions::mask>("mask"),
    key_for<&CompileOptions::pack>("pack"),
    key_for<&CompileOptions::pool>("pool"),
    key_for<&CompileOptions::normalize>("normalize"),
    key_for<&CompileOptions::optimize>("optimize"),
};

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), size_t{0});
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

[[noreturn]] void refuse_key(const std::string& name) {
  std::string lower = excerpt(name);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  // "const" and "input_shapes" are nearer than their letters alone would make them.
  const auto distance = [&](const Key& key) {
    const bool overlaps = (lower.size() > 2 && key.name.find(lower) != std::string::npos) ||
                          lower.find(key.name) != std::string::npos;
    return std::min(edit_distance(lower, key.name), overlaps ? size_t{2} : SIZE_MAX);
  };
  const Key& nearest = *std::ranges::min_element(kKeys, {}, distance);
  std::string known;
  for (const Key& key : kKeys) known.append(known.empty() ? "" : ", ").append(key.name);
  const bool is_near = distance(nearest) <= nearest.name.size() / 2;
  invalid_file("there is no key \"{}\"{}\n  the keys are {}", excerpt(name),
               is_near ? fmt::format(": did you mean \"{}\"?", nearest.name) : "", known);
}

}  // namespace

CompileOptions read_description(const std::filesystem::path& path) {
  try {
    const JsonValue description = read_json_file(path);
    const std::filesystem::path folder = path.parent_path();
    CompileOptions options;
    for (const auto& [name, field] : Field{description, "", folder}.members()) {
      const Key* key = std::ranges::find(kKeys, name, &Key::name);
      if (key == std::end(kKeys)) refuse_key(name);
      if (!field.value.is_null()) key->read(field, options);
    }
    return options;
  } catch (const Error& error) {
    throw within(printable(path.string()), error);
  }
}

std::string keywords_json(const CompileOptions& options) {
  JsonValue keywords = JsonValue::object();
  for (const Key& key : kKeys) keywords[std::string(key.name)] = key.write(options);
  return keywords.dump(-1, ' ', true, JsonValue::error_handler_t::replace);
}

}  // namespace ferrule
