#pragma once

#include <exception>
#include <string>
#include <string_view>

#include "ferrule/error.hpp"

namespace ferrule::runners {

/// A name from a caller or a file, made safe to print.
std::string in_quotes(std::string_view name);

inline Error closed_error() { return Error("the runner is closed", FERRULE_CANCELLED); }

/// The exception in flight, with a lack of memory made an Error like any other.
std::exception_ptr current_error() noexcept;

/// What `body` threw, or null.
template <class Body>
std::exception_ptr error_from(const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (...) {
    return current_error();
  }
}

}  // namespace ferrule::runners
