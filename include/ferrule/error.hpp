#pragma once

#include <stdexcept>
#include <string>

#include "ferrule/types.h"

// Exported from the static libraries too: some systems catch an exception only by an exported type.
#ifdef _WIN32
#define FERRULE_CXX_API
#else
#define FERRULE_CXX_API __attribute__((visibility("default")))
#endif

namespace ferrule {

/// What the C++ interface throws. The message is for people, and safe to print on a terminal.
class FERRULE_CXX_API Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, ferrule_code code = FERRULE_INVALID_ARGUMENT)
      : std::runtime_error(message), code_(code) {}
  explicit Error(const ferrule_status& status) : Error(status.message, status.code) {}

  ferrule_code code() const noexcept { return code_; }

 private:
  ferrule_code code_;
};

}  // namespace ferrule
