#pragma once

#include <cstdint>
#include <protozero/pbf_writer.hpp>
#include <string>
#include <string_view>

namespace ferrule::coreml {

/// A protobuf message that is built from the inside out.
class Message {
 public:
  /// A string, bytes, a packed list or a message.
  Message& add(uint32_t field, std::string_view bytes) {
    protozero::pbf_writer(bytes_).add_bytes(field, bytes.data(), bytes.size());
    return *this;
  }
  Message& add(uint32_t field, const Message& message) { return add(field, message.bytes_); }
  Message& add_integer(uint32_t field, int64_t value) {
    protozero::pbf_writer(bytes_).add_int64(field, value);
    return *this;
  }
  template <class Range>
  Message& add_integers(uint32_t field, const Range& values) {
    protozero::pbf_writer(bytes_).add_packed_int64(field, values.begin(), values.end());
    return *this;
  }
  /// One entry of a map.
  template <class Value>
  Message& add_entry(uint32_t field, std::string_view key, const Value& value) {
    return add(field, Message().add(1, key).add(2, value));
  }

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

}  // namespace ferrule::coreml
