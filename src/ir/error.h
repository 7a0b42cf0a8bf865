// How the compiler reports errors. All are ferrule::Error.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

#include "ferrule/error.hpp"

namespace ferrule {

/// Text from a user's file, with its control characters escaped.
std::string printable(std::string_view text);
std::string in_quotes(std::string_view text);

[[noreturn]] void throw_error(ferrule_code code, fmt::string_view format, fmt::format_args arguments);

/// The model or an option contradicts itself. Inside a branch this becomes a run-time error.
template <class... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw_error(FERRULE_INVALID_ARGUMENT, format, fmt::make_format_args(arguments...));
}

/// The model is valid, but Ferrule cannot compile it.
template <class... Arguments>
[[noreturn]] void unsupported(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw_error(FERRULE_UNSUPPORTED, format, fmt::make_format_args(arguments...));
}

/// The file is not a whole, well-formed model.
template <class... Arguments>
[[noreturn]] void invalid_file(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw_error(FERRULE_INVALID_FILE, format, fmt::make_format_args(arguments...));
}

/// The same error, with "context: " before its message.
Error within(std::string_view context, const Error& error);

}  // namespace ferrule
