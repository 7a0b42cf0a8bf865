#include "serve/json_reader.h"

#include <fmt/core.h>

#include <charconv>
#include <cstdint>

#include "ferrule/error.hpp"

namespace ferrule::serve {
namespace {

void append_utf8(std::string& text, char32_t code) {
  const int following = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  constexpr char32_t kLeads[] = {0, 0xC0, 0xE0, 0xF0};
  text += static_cast<char>(kLeads[following] | code >> (6 * following));
  for (int i = following - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> (6 * i) & 0x3F));
}

}  // namespace

char JsonReader::peek() {
  for (; at_ < text_.size(); ++at_) {
    const char c = text_[at_];
    if (c != ' ' && c != '\n' && c != '\r' && c != '\t') return c;
  }
  return 0;
}

std::string JsonReader::string() {
  if (peek() != '"') fail("a string");
  ++at_;
  std::string value;
  while (!take_character('"')) {
    if (at_ == text_.size() || static_cast<unsigned char>(text_[at_]) < ' ') fail("the end of the string");
    if (take_character('\\')) {
      append_escape(value);
    } else {
      value += text_[at_++];
    }
  }
  return value;
}

std::string_view JsonReader::number() {
  const char first = peek();
  const size_t start = at_;
  if (first == 'N' && take("NaN")) return "NaN";
  take_character('-');
  if (at_ < text_.size() && text_[at_] == 'I' && take("Infinity")) return text_.substr(start, at_ - start);
  if (!take_character('0')) digits();
  if (take_character('.')) digits();
  if (take_character('e') || take_character('E')) {
    if (!take_character('-')) take_character('+');
    digits();
  }
  return text_.substr(start, at_ - start);
}

bool JsonReader::boolean() {
  if (take("true")) return true;
  if (!take("false")) fail("true or false");
  return false;
}

void JsonReader::skip() {
  const char first = peek();
  if (first == '{') {
    object([this](const std::string&) { skip(); });
  } else if (first == '[') {
    array([this] { skip(); });
  } else if (first == '"') {
    string();
  } else if (first == '-' || first == 'N' || first == 'I' || (first >= '0' && first <= '9')) {
    number();
  } else if (!null() && !take("true") && !take("false")) {
    fail("a value");
  }
}

void JsonReader::expect_end() {
  peek();
  if (at_ != text_.size()) fail("the end of the JSON");
}

void JsonReader::fail(std::string_view expected) const {
  throw Error(fmt::format("expected {} at byte {} of the request{}", expected, at_,
                          at_ == text_.size() ? ", where its JSON ends" : ""));
}

bool JsonReader::open(char opening, char closing) {
  expect(opening);
  if (depth_ == max_depth_) throw Error(fmt::format("the JSON is nested more than {} deep", max_depth_));
  peek();
  if (take_character(closing)) return false;
  ++depth_;
  return true;
}

bool JsonReader::next(char closing) {
  peek();
  if (take_character(',')) return true;
  if (!take_character(closing)) fail(fmt::format("',' or '{}'", closing));
  --depth_;
  return false;
}

void JsonReader::expect(char wanted) {
  peek();
  if (!take_character(wanted)) fail(fmt::format("'{}'", wanted));
}

bool JsonReader::take(std::string_view word) {
  peek();
  if (!text_.substr(at_).starts_with(word)) return false;
  at_ += word.size();
  return true;
}

bool JsonReader::take_character(char wanted) {
  if (at_ == text_.size() || text_[at_] != wanted) return false;
  ++at_;
  return true;
}

void JsonReader::digits() {
  size_t end = at_;
  while (end < text_.size() && text_[end] >= '0' && text_[end] <= '9') ++end;
  if (end == at_) fail("a number");
  at_ = end;
}

char32_t JsonReader::code_unit() {
  const std::string_view hex = text_.substr(at_, 4);
  uint32_t unit = 0;
  if (std::from_chars(hex.data(), hex.data() + hex.size(), unit, 16).ptr - hex.data() != 4)
    fail("four hexadecimal digits");
  at_ += 4;
  return unit;
}

void JsonReader::append_escape(std::string& value) {
  constexpr std::string_view kEscapes = "\"\\/bfnrt";
  constexpr std::string_view kMeanings = "\"\\/\b\f\n\r\t";
  for (size_t i = 0; i < kEscapes.size(); ++i) {
    if (take_character(kEscapes[i])) return value.push_back(kMeanings[i]);
  }
  if (!take_character('u')) fail("an escape");
  char32_t code = code_unit();
  if (code >= 0xD800 && code < 0xE000) {
    const char32_t low = code < 0xDC00 && take_character('\\') && take_character('u') ? code_unit() : 0;
    if (low < 0xDC00 || low >= 0xE000) fail("a pair of surrogates");
    code = 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00);
  }
  append_utf8(value, code);
}

}  // namespace ferrule::serve
