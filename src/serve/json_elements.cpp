#include "serve/json_elements.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>
#include <utility>

#include "base/dtype.h"
#include "base/parse_number.h"
#include "ferrule/runtime.hpp"
#include "serve/datatypes.h"
#include "serve/wording.h"

namespace ferrule::serve {
namespace {

template <class T>
bool parse_whole(std::string_view text, T& value) {
  const std::optional<T> number = parse_number<T>(text);
  if (number) value = *number;
  return number.has_value();
}

/// A number too small for the type is zero, and one too large is refused.
template <class T>
bool parse_real(std::string_view text, T& value) {
  if (parse_whole(text, value)) return true;
  const double wide = std::strtod(std::string(text).c_str(), nullptr);
  if (std::abs(wide) >= 1) return false;
  value = static_cast<T>(wide);
  return true;
}

template <class T>
bool parse_number(std::string_view text, T& value) {
  if constexpr (std::is_floating_point_v<T>) {
    return parse_real(text, value);
  } else if constexpr (std::is_integral_v<T>) {
    if (parse_whole(text, value)) return true;
    // Some languages write every number as a float.
    double wide = 0;
    if (!parse_whole(text, wide) || wide != std::trunc(wide) || std::abs(wide) >= 0x1p53) return false;
    value = static_cast<T>(static_cast<int64_t>(wide));
    return std::cmp_equal(value, static_cast<int64_t>(wide));
  } else if constexpr (std::is_same_v<T, Bool>) {
    value = Bool(text == "1");
    return text == "1" || text == "0";
  } else {
    float wide = 0;
    if (!parse_real(text, wide)) return false;
    value = T(wide);
    return std::isinf(static_cast<float>(value)) == std::isinf(wide);
  }
}

template <class T>
T read_element(JsonReader& json, ferrule_dtype dtype) {
  const char first = json.peek();
  if constexpr (std::is_same_v<T, Bool>) {
    if (first == 't' || first == 'f') return Bool(json.boolean());
  }
  const auto convert = [dtype](std::string_view text, bool is_number) {
    T value{};
    if (is_number && parse_number(text, value)) return value;
    throw Error(fmt::format("{} is not a value of {}", cited(text), datatype_name(dtype)));
  };
  if (first != '"') return convert(json.number(), true);
  // Strict JSON has no other way to say these.
  const std::string word = json.string();
  return convert(word, word == "NaN" || word == "Infinity" || word == "-Infinity");
}

template <class T>
void append_element(JsonReader& json, ferrule_dtype dtype, std::vector<char>& bytes, size_t& used) {
  const T value = read_element<T>(json, dtype);
  if (used == bytes.size()) bytes.resize(used + std::clamp<size_t>(used, 64, 4096));
  std::memcpy(&bytes[used], &value, sizeof(T));
  used += sizeof(T);
}

class ListReader {
 public:
  ListReader(JsonReader& json, ferrule_dtype dtype) : json_(json), dtype_(dtype) {
    visit_dtype(static_cast<DType>(dtype), [this]<class T>(T) { append_ = append_element<T>; });
  }

  std::vector<char> read(std::span<const int64_t> shape) && {
    if (json_.peek() != '[' && shape.empty()) {
      append_(json_, dtype_, bytes_, used_);
    } else {
      read_list(shape);
    }
    bytes_.resize(used_);
    return std::move(bytes_);
  }

 private:
  /// A list holds either one list for each index of its first axis, or all its elements.
  void read_list(std::span<const int64_t> shape) {
    bool is_nested = false;
    int64_t wanted = std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
    int64_t count = 0;
    json_.array([&] {
      if (count == 0 && json_.peek() == '[') {
        if (shape.size() < 2) throw Error("its data is nested deeper than its shape");
        is_nested = true;
        wanted = shape[0];
      }
      if (++count > wanted) return json_.skip();
      is_nested ? read_list(shape.subspan(1)) : append_(json_, dtype_, bytes_, used_);
    });
    if (count != wanted)
      throw Error(fmt::format("a list in its data has {} entries, where its shape needs {}", count, wanted));
  }

  JsonReader& json_;
  ferrule_dtype dtype_;
  void (*append_)(JsonReader&, ferrule_dtype, std::vector<char>&, size_t&) = nullptr;
  std::vector<char> bytes_;
  size_t used_ = 0;
};

template <class T>
void write_element(std::string& json, T value) {
  char text[32];
  if constexpr (std::is_same_v<T, Bool>) {
    json += static_cast<bool>(value) ? "true" : "false";
  } else if constexpr (std::is_integral_v<T>) {
    json.append(text, std::to_chars(text, std::end(text), value).ptr);
  } else if constexpr (!std::is_floating_point_v<T>) {
    write_element(json, static_cast<float>(value));
  } else if (!std::isfinite(value)) {
    json += std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
  } else {
    // This float's shortest text gives its neighbour to a client that reads a double and then narrows it.
    char* end = std::abs(value) == 7.038531e-26F
                    ? std::to_chars(text, std::end(text), static_cast<double>(value)).ptr
                    : std::to_chars(text, std::end(text), value).ptr;
    json.append(text, end);
    // Read as an integer, -0 would lose its sign.
    if (std::none_of(text, end, [](char c) { return c == '.' || c == 'e'; })) json += ".0";
  }
}

}  // namespace

std::vector<char> read_elements(JsonReader& json, ferrule_dtype dtype, std::span<const int64_t> shape) {
  return ListReader(json, dtype).read(shape);
}

void write_elements(std::string& json, const ferrule_tensor& tensor) {
  const size_t count = element_count(tensor);
  json += '[';
  visit_dtype(static_cast<DType>(tensor.dtype), [&]<class T>(T value) {
    for (size_t i = 0; i < count; ++i) {
      if (i > 0) json += ',';
      std::memcpy(&value, static_cast<const char*>(tensor.data) + i * sizeof(T), sizeof(T));
      write_element(json, value);
    }
  });
  json += ']';
}

}  // namespace ferrule::serve
