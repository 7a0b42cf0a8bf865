// Reads JSON a value at a time, and builds no tree. The libraries at hand either refuse the NaN and Infinity
// that clients send, or round a number before its tensor's type is known.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace ferrule::serve {

/// Throws ferrule::Error, with the offset, at anything but what was asked for.
class JsonReader {
 public:
  JsonReader(std::string_view text, size_t max_depth) : text_(text), max_depth_(max_depth) {}

  /// The first character of the next value, or 0 at the end.
  char peek();

  /// `member(key)` must read or skip each value.
  template <class Member>
  void object(Member&& member) {
    for (bool more = open('{', '}'); more; more = next('}')) {
      const std::string key = string();
      expect(':');
      member(key);
    }
  }

  template <class Element>
  void array(Element&& element) {
    for (bool more = open('[', ']'); more; more = next(']')) element();
  }

  std::string string();
  /// Its text, which may also be NaN, Infinity or -Infinity.
  std::string_view number();
  bool boolean();
  /// Reads a null if one comes next.
  bool null() { return take("null"); }
  void skip();
  void expect_end();

  [[noreturn]] void fail(std::string_view expected) const;

 private:
  bool open(char opening, char closing);
  bool next(char closing);
  void expect(char wanted);
  bool take(std::string_view word);
  bool take_character(char wanted);
  void digits();
  char32_t code_unit();
  void append_escape(std::string& value);

  std::string_view text_;
  size_t max_depth_;
  size_t at_ = 0;
  size_t depth_ = 0;
};

}  // namespace ferrule::serve
