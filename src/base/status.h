// The runtime's errors: a function that can fail returns false, and describes why in a fixed buffer.
#pragma once

#include <concepts>
#include <cstdint>
#include <span>
#include <string_view>
#include <type_traits>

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
  [[gnu::always_inline]] bool fail(ferrule_code code, const Parts&... parts) {
    return restart(code, "").add(parts...);
  }
  template <size_t kLength, class... Parts>
  [[gnu::always_inline]] bool fail(ferrule_code code, const char (&first)[kLength], const Parts&... parts) {
    return restart(code, first).add(parts...);
  }

  /// Appends to the message. Always false.
  template <class... Parts>
  [[gnu::always_inline]] bool add(const Parts&... parts) {
    // A chain of calls takes less code than a function for each list of types.
    [[maybe_unused]] Status* self = this;
    ((self = &self->append(parts)), ...);
    return false;
  }

  /// Puts context before the message. Always false.
  template <class... Parts>
  [[gnu::always_inline]] bool within(const Parts&... parts) {
    return put_before<std::decay_t<const Parts>...>(parts...);
  }

  ferrule_code code() const { return code_; }
  std::string_view message() const { return {message_, length_}; }

  /// Fills `out`, which may be null, and returns the code.
  ferrule_code report(ferrule_status* out) const;

 private:
  [[gnu::cold]] Status& restart(ferrule_code code, const char* text);
  Status& append(const char* text);
  Status& append(std::string_view text);
  Status& append(Printable text);
  Status& append(Quoted text);
  Status& append(ShapeText shape);
  Status& append(DType dtype) { return append(name_of(dtype)); }
  Status& append_number(uint64_t magnitude, bool negative);

  template <std::integral T>
  Status& append(T number) {
    const bool negative = number < T{0};
    const auto bits = static_cast<uint64_t>(number);
    return append_number(negative ? 0 - bits : bits, negative);
  }

  /// Never inlined, so that its copy is on the stack only while it runs.
  template <class... Parts>
  [[gnu::cold, gnu::noinline]] bool put_before(Parts... parts) {
    const Status inner = *this;
    return fail(code_, parts..., ": ", inner.message());
  }

  ferrule_code code_ = FERRULE_OK;
  size_t length_ = 0;
  char message_[sizeof(ferrule_status::message)];
};

}  // namespace ferrule
