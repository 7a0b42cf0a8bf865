// What goes back to a client.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#include "ferrule/types.h"

namespace ferrule::serve {

struct Reply {
  std::string body;
  int status = 200;
  const char* content_type = "application/json";
  /// Where binary tensors follow the JSON: its length.
  std::optional<size_t> json_bytes = std::nullopt;
  /// With status 405: the method that the path takes.
  const char* allowed_method = nullptr;
};

/// A failure with a status of its own.
class Refusal : public std::runtime_error {
 public:
  Refusal(int status, const std::string& message) : std::runtime_error(message), status_(status) {}

  int status() const { return status_; }

 private:
  int status_;
};

Reply error_reply(int status, std::string_view message);
/// For the exception that is being handled.
Reply current_error_reply();

struct ReplyOutput {
  std::string_view name;
  /// Row-major.
  ferrule_tensor tensor;
  bool is_binary;
};

Reply infer_reply(std::string_view model, const std::optional<std::string>& id,
                  std::span<const ReplyOutput> outputs);

}  // namespace ferrule::serve
