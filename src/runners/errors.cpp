#include "runners/errors.h"

#include <new>

namespace ferrule::runners {
namespace {

// Made ahead, since when it is needed there may be no memory for its text.
const Error kNoMemory("there is not enough memory for the request", FERRULE_OUT_OF_MEMORY);

}  // namespace

std::string in_quotes(std::string_view name) {
  constexpr size_t kLongest = 200;
  constexpr const char* kDigits = "0123456789abcdef";
  std::string text = "\"";
  for (const char letter : name.substr(0, kLongest)) {
    const auto code = static_cast<unsigned char>(letter);
    if (letter == '"' || letter == '\\') text += '\\';
    if (code >= ' ' && code <= '~') {
      text += letter;
    } else {
      text += {'\\', 'x', kDigits[code / 16], kDigits[code % 16]};
    }
  }
  return text + (name.size() > kLongest ? "...\"" : "\"");
}

std::exception_ptr current_error() noexcept {
  try {
    throw;
  } catch (const std::bad_alloc&) {
    return std::make_exception_ptr(kNoMemory);
  } catch (...) {
    return std::current_exception();
  }
}

}  // namespace ferrule::runners
