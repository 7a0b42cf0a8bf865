// Protocol buffers' wire format, on protozero.
#pragma once

#include <cstdint>
#include <protozero/pbf_reader.hpp>
#include <string_view>
#include <vector>

namespace ferrule::onnx {

/// Reads one message's fields in turn. Switching on field() matches a number and a wire type at once, so a
/// field of the wrong type is skipped like an unknown one. Throws protozero::exception.
class Fields : public protozero::pbf_reader {
 public:
  explicit Fields(std::string_view message) : pbf_reader(message.data(), message.size()) {}

  uint32_t field() const { return tag_and_type(); }

  std::string_view get_text() {
    const protozero::data_view view = get_view();
    return {view.data(), view.size()};
  }

  /// A repeated field may come packed, or one element at a time.
  void append_integers(std::vector<int64_t>& values) {
    if (wire_type() == protozero::pbf_wire_type::varint) {
      values.push_back(get_int64());
    } else {
      for (const int64_t value : get_packed_int64()) values.push_back(value);
    }
  }
};

constexpr uint32_t varint(uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::varint);
}
constexpr uint32_t fixed32(uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::fixed32);
}
constexpr uint32_t fixed64(uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::fixed64);
}
/// A string, a message or a packed list.
constexpr uint32_t delimited(uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::length_delimited);
}

/// The last string or message with that number; empty if there is none.
inline std::string_view find_text(std::string_view message, uint32_t number) {
  std::string_view found;
  for (Fields fields(message); fields.next(number, protozero::pbf_wire_type::length_delimited);) {
    found = fields.get_text();
  }
  return found;
}

/// The last integer with that number, or `fallback`.
inline int64_t find_integer(std::string_view message, uint32_t number, int64_t fallback = 0) {
  for (Fields fields(message); fields.next(number, protozero::pbf_wire_type::varint);) {
    fallback = fields.get_int64();
  }
  return fallback;
}

}  // namespace ferrule::onnx
