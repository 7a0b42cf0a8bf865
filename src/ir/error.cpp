#include "ir/error.h"

#include "base/text.h"

namespace ferrule {

std::string printable(std::string_view text) {
  std::string result;
  write_printable(text, [&](std::string_view piece) { result += piece; });
  return result;
}

std::string in_quotes(std::string_view text) { return '"' + printable(text) + '"'; }

void throw_error(ferrule_code code, fmt::string_view format, fmt::format_args arguments) {
  throw Error(fmt::vformat(format, arguments), code);
}

Error within(std::string_view context, const Error& error) {
  return Error(fmt::format("{}: {}", context, error.what()), error.code());
}

}  // namespace ferrule
