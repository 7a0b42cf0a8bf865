#include "options/npy_reader.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

#include "base/checked.h"
#include "base/limits.h"
#include "base/strided_copy.h"
#include "ir/error.h"

namespace ferrule {
namespace {

struct TypeCode {
  std::string_view code;
  ferrule_dtype dtype;
};

constexpr TypeCode kTypeCodes[] = {{"f4", FERRULE_FLOAT32},  {"f8", FERRULE_FLOAT64}, {"f2", FERRULE_FLOAT16},
                                   {"V2", FERRULE_BFLOAT16}, {"i1", FERRULE_INT8},    {"i2", FERRULE_INT16},
                                   {"i4", FERRULE_INT32},    {"i8", FERRULE_INT64},   {"u1", FERRULE_UINT8},
                                   {"u2", FERRULE_UINT16},   {"u4", FERRULE_UINT32},  {"u8", FERRULE_UINT64},
                                   {"b1", FERRULE_BOOL}};

[[noreturn]] void refuse(const std::string& reason) { throw Error(reason, FERRULE_INVALID_FILE); }

struct Header {
  std::optional<std::string_view> type;
  std::optional<bool> is_fortran_order;
  std::optional<std::vector<int64_t>> shape;
};

/// The header is a Python dict literal with three keys, in any order.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    Header header;
    require(take("{"));
    for_each_until("}", [&] {
      const std::string_view key = string();
      require(take(":"));
      if (key == "descr") {
        if (take("[")) refuse("it holds records, which a model cannot take");
        header.type = string();
      } else if (key == "fortran_order") {
        header.is_fortran_order = take("True");
        require(*header.is_fortran_order || take("False"));
      } else {
        require(key == "shape" && take("("));
        header.shape.emplace();
        for_each_until(")", [&] { header.shape->push_back(size()); });
      }
    });
    skip_spaces();
    require(rest_.empty() && header.type && header.is_fortran_order && header.shape);
    return header;
  }

 private:
  static void require(bool condition) {
    if (!condition) refuse("its header is damaged");
  }

  std::string_view cut(size_t length) {
    const std::string_view front = rest_.substr(0, length);
    rest_.remove_prefix(front.size());
    return front;
  }

  void skip_spaces() { cut(rest_.find_first_not_of(" \t\r\n")); }

  bool take(std::string_view token) {
    skip_spaces();
    return rest_.starts_with(token) && !cut(token.size()).empty();
  }

  template <class Item>
  void for_each_until(std::string_view end, const Item& item) {
    while (!take(end)) {
      item();
      if (!take(",")) return require(take(end));
    }
  }

  std::string_view string() {
    const std::string_view quote = take("'") ? "'" : "\"";
    require(quote == "'" || take(quote));
    const std::string_view text = cut(rest_.find(quote));
    require(take(quote));
    return text;
  }

  int64_t size() {
    const std::string_view digits = cut(rest_.find_first_not_of("0123456789"));
    int64_t value = 0;
    require(std::from_chars(digits.data(), digits.data() + digits.size(), value).ec == std::errc());
    // Python 2 marked its long integers.
    take("L");
    return value;
  }

  std::string_view rest_;
};

/// Cuts the header off the front of `file`.
Header take_header(std::string_view& file) {
  if (!file.starts_with(kNpyMagic))
    refuse(file.empty() ? "the file is empty" : "it is not a .npy or .npz file");
  const auto take = [&](size_t length) {
    if (file.size() < length) refuse("it is cut off in its header");
    const std::string_view front = file.substr(0, length);
    file.remove_prefix(length);
    return front;
  };
  const auto version = static_cast<uint8_t>(take(kNpyMagic.size() + 2)[kNpyMagic.size()]);
  if (version < 1 || version > 3)
    refuse("it has version " + std::to_string(version) + ", and 1 to 3 are known");
  uint32_t length = 0;
  const std::string_view length_bytes = take(version == 1 ? 2 : 4);
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  return HeaderParser(take(length)).parse();
}

}  // namespace

ConstantInput parse_npy(std::span<const std::byte> file) {
  std::string_view data(reinterpret_cast<const char*>(file.data()), file.size());
  const Header header = take_header(data);
  const std::string_view type = *header.type;
  const bool has_order = type.find_first_of("<>|=") == 0;
  const TypeCode* known = std::ranges::find(kTypeCodes, type.substr(has_order ? 1 : 0), &TypeCode::code);
  if (known == std::end(kTypeCodes)) refuse("it holds " + in_quotes(type) + ", which a model cannot take");
  const std::vector<int64_t>& shape = *header.shape;
  if (shape.size() > FERRULE_MAX_RANK) refuse("it has more axes than a model can take");
  const auto element_bytes = static_cast<int64_t>(ferrule_dtype_size(known->dtype));
  std::vector<int64_t> fortran_strides = {element_bytes};
  std::string shape_text;
  for (const int64_t size : shape) {
    fortran_strides.push_back(saturating_mul(fortran_strides.back(), size));
    shape_text += (shape_text.empty() ? "" : "x") + std::to_string(size);
  }
  const int64_t bytes = fortran_strides.back();
  if (bytes > kMaxElements) invalid_file("an array of shape {} is too large", shape_text);
  if (bytes != std::ssize(data)) {
    invalid_file("its shape {} needs {} bytes, but it has {}", shape.empty() ? "scalar" : shape_text, bytes,
                 data.size());
  }

  ConstantInput array{known->dtype, shape, std::vector<std::byte>(data.size())};
  if (data.empty()) return array;
  if (*header.is_fortran_order) {
    copy_to_row_major(data.data(), shape, fortran_strides.data(), ferrule_dtype_size(known->dtype),
                      array.bytes.data());
  } else {
    std::memcpy(array.bytes.data(), data.data(), data.size());
  }
  if (type.starts_with('>')) {
    for (auto at = array.bytes.begin(); at != array.bytes.end(); at += element_bytes) {
      std::reverse(at, at + element_bytes);
    }
  }
  return array;
}

std::string_view npy_type_code(ferrule_dtype dtype) {
  return std::ranges::find(kTypeCodes, dtype, &TypeCode::dtype)->code;
}

}  // namespace ferrule
