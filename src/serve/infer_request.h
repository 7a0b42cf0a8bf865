// From the bytes of an inference request to its tensors. It knows nothing of sockets or models.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ferrule/types.h"

namespace ferrule::serve {

inline constexpr size_t kDefaultJsonDepth = 32;
inline constexpr size_t kMostSequenceIdBytes = 256;

struct RequestInput {
  ferrule_tensor view() const {
    return {elements.empty() ? binary.data() : elements.data(), dtype, shape.size(), shape.data(), nullptr};
  }

  std::string name;
  ferrule_dtype dtype = FERRULE_FLOAT32;
  std::vector<int64_t> shape;
  /// One of these holds exactly what the shape needs. `binary` is a part of the body.
  std::vector<char> elements;
  std::string_view binary;
};

struct RequestedOutput {
  std::string name;
  std::optional<bool> is_binary;
};

using NumberOrText = std::variant<uint64_t, std::string>;

struct InferRequest {
  std::optional<std::string> id;
  std::vector<RequestInput> inputs;
  /// None asks for all.
  std::vector<RequestedOutput> outputs;
  /// For the outputs that do not say.
  bool wants_binary = false;
  /// Never 0 or empty, which mean none.
  std::optional<NumberOrText> sequence;
  bool starts_sequence = false;
  bool ends_sequence = false;
  /// The parameter `index`.
  std::optional<NumberOrText> method;
};

/// `json_bytes` is the header Inference-Header-Content-Length, without which all the body is JSON. The body
/// must outlive the result. Throws ferrule::Error.
InferRequest parse_infer_request(std::string_view body, std::optional<size_t> json_bytes = std::nullopt,
                                 size_t max_depth = kDefaultJsonDepth);

}  // namespace ferrule::serve
