#include "support/mutators.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <map>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <random>
#include <string>
#include <vector>

#include "support/json.h"

namespace ferrule::fuzz {
namespace {

class Dice {
 public:
  explicit Dice(unsigned seed) : bits_(seed) {}

  size_t below(size_t count) { return bits_() % count; }
  bool one_in(size_t count) { return below(count) == 0; }
  template <class List>
  auto& pick(List& list) {
    return list[below(std::size(list))];
  }

  /// Near `old`, small, or at some edge.
  uint64_t number(uint64_t old) {
    const uint64_t edge = (uint64_t{1} << below(64)) - below(2);
    const uint64_t choices[] = {old + 1,   old - 1,      old * 2, 0,       below(4),
                                below(20), 0 - below(4), edge,    0 - edge};
    return pick(choices);
  }

  float real() {
    using Limits = std::numeric_limits<float>;
    const float choices[] = {
        0, 1, 0.5F, 1e-30F, 3e9F, 1e19F, Limits::max(), Limits::infinity(), Limits::quiet_NaN()};
    return one_in(3) ? -pick(choices) : pick(choices);
  }

 private:
  std::minstd_rand bits_;
};

void mutate_text(std::string& text) {
  const size_t size = text.size();
  text.resize(size + 16);
  text.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(text.data()), size, text.size()));
}

size_t store(const std::string& mutant, uint8_t* data, size_t size, size_t room) {
  if (mutant.size() > room) return LLVMFuzzerMutate(data, size, room);
  std::ranges::copy(mutant, data);
  return mutant.size();
}

/// Parts of earlier inputs, by where they stood: operators' names, attributes, whole nodes.
template <class Part>
class Spares {
 public:
  /// Remembers `part`, and gives one that stood in the same place.
  Part trade(const std::string& place, const Part& part, Dice& dice) {
    constexpr size_t kMostKept = 512;
    std::vector<Part>& kept = kept_[kept_.size() < kMostKept || kept_.contains(place) ? place : ""];
    (kept.size() < kMostKept ? kept.emplace_back() : dice.pick(kept)) = part;
    return dice.pick(kept);
  }

 private:
  std::map<std::string, std::vector<Part>> kept_;
};

struct Field {
  uint32_t tag = 0;
  protozero::pbf_wire_type type{};
  uint64_t number = 0;
  std::string bytes = {};
};

/// Empty unless it is a message.
std::vector<Field> fields_of(const std::string& message) try {
  std::vector<Field> fields;
  for (protozero::pbf_reader reader(message); reader.next();) {
    Field& field = fields.emplace_back(Field{reader.tag(), reader.wire_type()});
    if (field.type == protozero::pbf_wire_type::length_delimited) field.bytes = reader.get_bytes();
    if (field.type == protozero::pbf_wire_type::varint) field.number = reader.get_uint64();
    if (field.type == protozero::pbf_wire_type::fixed32) field.number = reader.get_fixed32();
    if (field.type == protozero::pbf_wire_type::fixed64) field.number = reader.get_fixed64();
  }
  return fields;
} catch (const protozero::exception&) {
  return {};
}

std::string message_of(const std::vector<Field>& fields) {
  std::string message;
  protozero::pbf_writer writer(message);
  for (const Field& field : fields) {
    if (field.type == protozero::pbf_wire_type::length_delimited) writer.add_bytes(field.tag, field.bytes);
    if (field.type == protozero::pbf_wire_type::varint) writer.add_uint64(field.tag, field.number);
    if (field.type == protozero::pbf_wire_type::fixed32)
      writer.add_fixed32(field.tag, static_cast<uint32_t>(field.number));
    if (field.type == protozero::pbf_wire_type::fixed64) writer.add_fixed64(field.tag, field.number);
  }
  return message;
}

void mutate_message(std::string& message, const std::string& place, Dice& dice) {
  static Spares<Field> spares;
  std::vector<Field> fields = fields_of(message);
  if (fields.empty()) {
    auto* bytes = reinterpret_cast<uint8_t*>(message.data());
    if (message.size() % 4 == 0 && !message.empty() && !dice.one_in(4)) {
      mutate_numbers(bytes, message.size(), message.size(), static_cast<unsigned>(dice.below(INT32_MAX)));
    } else {
      mutate_text(message);
    }
    return;
  }
  // The larger of two, since most of a message's fields are its few small ones.
  const auto smaller = [&](size_t a, size_t b) { return fields[a].bytes.size() < fields[b].bytes.size(); };
  const size_t index = std::max(dice.below(fields.size()), dice.below(fields.size()), smaller);
  Field& field = fields[index];
  const std::string inner = place + '/' + std::to_string(field.tag);
  const size_t choice = dice.below(place.empty() ? 200 : 20);
  if (choice == 0) {
    fields.erase(fields.begin() + static_cast<ptrdiff_t>(index));
  } else if (choice == 1) {
    fields.push_back(Field(field));
  } else if (choice == 2) {
    fields.push_back(spares.trade(place, field, dice));
  } else if (choice <= 4) {
    field = spares.trade(inner + '=', field, dice);
  } else if (field.type == protozero::pbf_wire_type::length_delimited) {
    mutate_message(field.bytes, inner, dice);
  } else {
    const bool is_real = field.type == protozero::pbf_wire_type::fixed32;
    field.number = is_real ? std::bit_cast<uint32_t>(dice.real()) : dice.number(field.number);
  }
  message = message_of(fields);
}

struct JsonPlace {
  Json* parent;
  Json* value;
  /// The nearest key.
  std::string key;
};

void list_places(Json& parent, const std::string& key, int depth, std::vector<JsonPlace>& places) {
  if (constexpr int kDeepest = 200; !parent.is_structured() || depth > kDeepest) return;
  for (auto each = parent.begin(); each != parent.end(); ++each) {
    places.push_back({&parent, &*each, parent.is_object() ? each.key() : key + "[]"});
    list_places(*each, std::string(places.back().key), depth + 1, places);
  }
}

void mutate_place(const JsonPlace& place, const Json& other, Dice& dice) {
  static Spares<Json> spares;
  Json& value = *place.value;
  const size_t choice = dice.below(10);
  if (choice == 0) {
    place.parent->erase(std::ranges::find_if(*place.parent, [&](Json& each) { return &each == &value; }));
  } else if (choice == 1) {
    value = Json(other);
  } else if (choice == 2 && place.parent->is_array()) {
    place.parent->push_back(spares.trade(place.key, value, dice));
  } else if (choice <= 4 || value.is_structured() || value.is_null()) {
    value = spares.trade(place.key, value, dice);
  } else if (value.is_string()) {
    mutate_text(value.get_ref<std::string&>());
  } else if (value.is_boolean()) {
    value = !value.get<bool>();
  } else if (value.is_number_float()) {
    value = dice.real();
  } else {
    value = static_cast<int64_t>(dice.number(value.get<uint64_t>()));
  }
}

}  // namespace

size_t mutate_numbers(uint8_t* data, size_t size, size_t room, unsigned seed) {
  Dice dice(seed);
  if (size < sizeof(uint64_t) || dice.one_in(5)) return LLVMFuzzerMutate(data, size, room);
  const size_t widths[] = {1, 4, 4, 4, 8};
  const size_t width = dice.pick(widths);
  uint64_t number = 0;
  size_t offset = 0;
  // Small numbers are the indices, sizes and kinds, where the rest are mostly text and weights.
  for (int tries = 0; tries < 8 && (tries == 0 || number > 1000); ++tries) {
    offset = dice.below(size / width) * width;
    std::memcpy(&number, data + offset, width);
  }
  number = dice.one_in(20) ? std::bit_cast<uint32_t>(dice.real()) : dice.number(number);
  std::memcpy(data + offset, &number, width);
  return size;
}

size_t mutate_protobuf(uint8_t* data, size_t size, size_t room, unsigned seed) {
  Dice dice(seed);
  if (dice.one_in(10)) return LLVMFuzzerMutate(data, size, room);
  std::string message(data, data + size);
  mutate_message(message, "", dice);
  return store(message, data, size, room);
}

size_t mutate_json(uint8_t* data, size_t size, size_t room, unsigned seed) {
  Dice dice(seed);
  Json json = Json::parse(data, data + size, nullptr, false);
  std::vector<JsonPlace> places;
  list_places(json, "", 0, places);
  if (places.empty() || dice.one_in(10)) return LLVMFuzzerMutate(data, size, room);
  mutate_place(dice.pick(places), *dice.pick(places).value, dice);
  return store(json.dump(-1, ' ', false, Json::error_handler_t::replace), data, size, room);
}

}  // namespace ferrule::fuzz
