#include "options/json_file.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <set>
#include <vector>

#include "ir/error.h"

namespace ferrule {
namespace {

constexpr size_t kLargestJsonBytes = size_t{4} << 20;
constexpr size_t kDeepestNesting = 32;
constexpr size_t kLongestExcerpt = 60;

bool continues_a_character(char byte) { return (byte & 0xC0) == 0x80; }

/// Not mapped, since it may be a pipe.
std::string read_small_file(const std::filesystem::path& path) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.string().c_str(), "rb"), std::fclose);
  if (!file) throw Error(std::strerror(errno), FERRULE_IO_ERROR);
  std::string bytes;
  char piece[4096];
  for (size_t got = 1; got > 0 && bytes.size() <= kLargestJsonBytes; bytes.append(piece, got))
    got = std::fread(piece, 1, sizeof(piece), file.get());
  if (std::ferror(file.get()) != 0) throw Error(std::strerror(errno), FERRULE_IO_ERROR);
  if (bytes.size() > kLargestJsonBytes) {
    invalid_file("it is larger than {} MiB, the most for a description: a large constant belongs in a .npy",
                 kLargestJsonBytes >> 20);
  }
  return bytes;
}

void append_utf8(std::string& text, uint32_t point) {
  constexpr uint32_t kLeads[] = {0, 0xC0, 0xE0, 0xF0};
  int following = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  text += static_cast<char>(kLeads[following] | point >> (6 * following));
  while (following-- > 0) text += static_cast<char>(0x80 | (point >> (6 * following) & 0x3F));
}

std::string utf8_from_utf16(std::string_view bytes, bool is_big_endian) {
  const auto unit = [&](size_t at) {
    if (at + 2 > bytes.size()) invalid_file("it is UTF-16 that ends within a character");
    const uint32_t first = static_cast<uint8_t>(bytes[at]);
    const uint32_t second = static_cast<uint8_t>(bytes[at + 1]);
    return is_big_endian ? first << 8 | second : second << 8 | first;
  };
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 2) {
    uint32_t point = unit(at);
    // Half of a pair is passed on, and the parser then says where it is.
    if ((point & 0xFC00) == 0xD800 && (unit(at + 2) & 0xFC00) == 0xDC00) {
      at += 2;
      point = 0x10000 + ((point & 0x3FF) << 10 | (unit(at) & 0x3FF));
    }
    append_utf8(text, point);
  }
  return text;
}

/// JSON begins with an ASCII character, so a zero byte tells UTF-16 that has no byte-order mark.
std::string decoded_text(std::string text) {
  if (text.starts_with("\xFE\xFF") || (text.size() > 1 && text[0] == '\0')) {
    text = utf8_from_utf16(text, true);
  } else if (text.starts_with("\xFF\xFE") || (text.size() > 1 && text[1] == '\0')) {
    text = utf8_from_utf16(text, false);
  }
  // The parser would take a zero for the end, and ignore what follows.
  if (text.find('\0') != std::string::npos)
    invalid_file("it is not text in UTF-8 or UTF-16: a description is a JSON file");
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  if (text.find_first_not_of(" \t\r\n") == std::string::npos) invalid_file("the file is empty");
  return text;
}

/// Counts characters, as editors do, where the parser counts bytes.
std::string line_and_column(std::string_view text, size_t offset) {
  size_t line = 1;
  size_t column = 1;
  for (size_t i = 0; i < offset; ++i) {
    const bool ends_line = text[i] == '\n' || (text[i] == '\r' && !text.substr(i).starts_with("\r\n"));
    line += ends_line ? 1 : 0;
    column = ends_line ? 1 : column + (continues_a_character(text[i]) ? 0 : 1);
  }
  return fmt::format("line {}, column {}", line, column);
}

/// What went wrong at `offset`: a slip that people often make, or else the parser's own words.
std::string syntax_fault(std::string_view text, size_t offset, std::string_view parser_message) {
  const std::string_view rest = text.substr(offset);
  const size_t previous = text.substr(0, offset).find_last_not_of(" \t\r\n");
  const auto says = [&](std::string_view words) { return parser_message.find(words) != std::string::npos; };
  if (says("ill-formed UTF-8")) return "this is not UTF-8: save the file in that encoding";
  if (says("forbidden character after backslash")) return R"(write a backslash as \\, or use / in a path)";
  if (says("number overflow")) return "the number is too large";
  if (rest.empty()) return "the file ends too soon: a closing quote or bracket is missing";
  if ((rest[0] == '}' || rest[0] == ']') && previous != std::string::npos && text[previous] == ',')
    return "JSON allows no comma before a closing bracket";
  if (rest[0] == '\'' || rest.starts_with("\u201C") || rest.starts_with("\u201D"))
    return "JSON takes only straight double quotes";
  if (rest.starts_with("\u00A0")) return "this is a no-break space, and JSON takes only plain ones";
  if (rest.starts_with("True") || rest.starts_with("False") || rest.starts_with("None"))
    return "JSON spells these true, false and null";
  if (rest.starts_with("NaN") || rest.starts_with("Infinity"))
    return "JSON has no NaN or infinity: put such a constant in a .npy";
  if (const size_t dash = parser_message.find(" - "); dash != std::string::npos)
    parser_message.remove_prefix(dash + 3);
  if (!says("; last read")) return printable(parser_message);
  const size_t line_start = text.substr(0, offset).find_last_of("\r\n") + 1;
  const std::string_view around = text.substr(std::max(line_start, offset - std::min<size_t>(offset, 20)));
  return fmt::format("{}, near: {}", printable(parser_message.substr(0, parser_message.find("; last read"))),
                     excerpt(around.substr(0, around.find_first_of("\r\n"))));
}

/// The library's own builder keeps the last of two equal keys, and rounds a long integer.
class TreeBuilder final : public nlohmann::json_sax<JsonValue> {
 public:
  explicit TreeBuilder(std::string_view text) : text_(text) {}

  JsonValue build() {
    JsonValue::sax_parse(text_, this, JsonValue::input_format_t::json, /*strict=*/true,
                         /*ignore_comments=*/true);
    return std::move(root_);
  }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override { return add(value); }
  bool string(std::string& value) override { return add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*count*/) override { return open(JsonValue::object()); }
  bool start_array(size_t /*count*/) override { return open(JsonValue::array()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool number_float(double value, const std::string& written) override {
    if (written.find_first_not_of("-0123456789") == std::string::npos)
      invalid_file("{} has the integer {}, which does not fit in 64 bits", place(), excerpt(written));
    return add(value);
  }

  bool key(std::string& name) override {
    open_.back().key = name;
    if (!open_.back().keys.insert(name).second) invalid_file("{} is given twice", place());
    return true;
  }

  bool parse_error(size_t bytes_read, const std::string& /*token*/,
                   const JsonValue::exception& error) override {
    const size_t offset = std::clamp<size_t>(bytes_read, 1, text_.size() + 1) - 1;
    invalid_file("{}: {}", line_and_column(text_, offset), syntax_fault(text_, offset, error.what()));
  }

 private:
  struct Container {
    JsonValue value;
    std::string key;
    std::set<std::string> keys;
  };

  std::string place() const {
    std::string text;
    for (const Container& container : open_) {
      if (container.value.is_object()) text = place_of_member(text, container.key);
    }
    return text.empty() ? "it" : text;
  }

  bool add(JsonValue value) {
    if (open_.empty()) {
      root_ = std::move(value);
    } else if (Container& parent = open_.back(); parent.value.is_object()) {
      // Inserting by key would search all the earlier ones.
      parent.value.get_ref<JsonValue::object_t&>().emplace_back(parent.key, std::move(value));
    } else {
      parent.value.push_back(std::move(value));
    }
    return true;
  }

  bool open(JsonValue empty) {
    if (open_.size() == kDeepestNesting)
      invalid_file("{} is nested more than {} deep", excerpt(place()), kDeepestNesting);
    open_.push_back({std::move(empty), {}, {}});
    return true;
  }

  bool close() {
    JsonValue value = std::move(open_.back().value);
    open_.pop_back();
    return add(std::move(value));
  }

  std::string_view text_;
  std::vector<Container> open_;
  JsonValue root_;
};

}  // namespace

JsonValue read_json_file(const std::filesystem::path& path) {
  return TreeBuilder(decoded_text(read_small_file(path))).build();
}

std::string place_of_member(const std::string& object_place, std::string_view key) {
  return object_place.empty() ? excerpt(key) : fmt::format("{}[\"{}\"]", object_place, excerpt(key));
}

std::string excerpt(std::string_view text) {
  if (text.size() <= kLongestExcerpt) return printable(text);
  return printable(text.substr(0, kLongestExcerpt)) + "...";
}

}  // namespace ferrule
