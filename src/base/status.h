// The runtime's errors: a function that can fail returns false, and describes why in a fixed buffer.
#pragma once

#include <concepts>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/dtype.h"
#include "ferrule/types.h"

namespace ferrule {

/// Text from a file or a caller: written with its control characters escaped, and for Quoted in quotes.
struct Printable {
  std::string_view text;
  /// A long name must leave room for what went wrong.
  bool may_shorten = true;
};
struct Quoted {
  std::string_view text;
};
/// Written as 1x3x224, or as "scalar".
struct ShapeText {
  std::span<const int64_t> extents;
};

class Status {
 public:
  Status() { message_[0] = '\0'; }

  /// Always false, so that a caller can write `return status.fail(...)`.
  template <class... Parts>
  [[gnu::cold]] bool fail(ferrule_code code, const Parts&... parts) {
    code_ = code;
    length_ = 0;
    message_[0] = '\0';
    return add(parts...);
  }

  /// Appends to the message. Always false.
  template <class... Parts>
  bool add(const Parts&... parts) {
    (append(parts), ...);
    return false;
  }

  /// Puts context before the message. Always false.
  template <class... Parts>
  [[gnu::cold]] bool within(const Parts&... parts) {
    const Status inner = *this;
    return fail(code_, parts..., ": ", inner.message());
  }

  ferrule_code code() const { return code_; }
  std::string_view message() const { return {message_, length_}; }

  /// Fills `out`, which may be null, and returns the code.
  ferrule_code report(ferrule_status* out) const;

 private:
  void append(std::string_view text);
  void append(Printable text);
  void append(Quoted text);
  void append(ShapeText shape);
  void append(DType dtype) { append(name_of(dtype)); }
  void append_number(uint64_t magnitude, bool negative);

  template <std::integral T>
  void append(T number) {
    const bool negative = number < T{0};
    const auto bits = static_cast<uint64_t>(number);
    append_number(negative ? 0 - bits : bits, negative);
  }

  ferrule_code code_ = FERRULE_OK;
  size_t length_ = 0;
  char message_[sizeof(ferrule_status::message)];
};

}  // namespace ferrule
