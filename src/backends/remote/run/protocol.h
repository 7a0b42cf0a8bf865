// The messages between a client and a worker. docs/remote.md specifies them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ferrule/types.h"

namespace ferrule::remote {

using ByteSpan = std::span<const std::byte>;

/// F5 'F' 'R' 'W'. No UTF-8 text holds the first byte, so a boot message never looks like a header.
inline constexpr uint32_t kMessageMagic = 0x575246F5;
inline constexpr uint8_t kProtocolVersion = 1;

enum class Kind : uint8_t {
  kHello = 1,
  kCreate = 2,
  kLoad = 3,
  kRun = 4,
  kGetState = 5,
  kSetState = 6,
  kReset = 7,
  kDestroy = 8,
  kAnswer = 128,
  /// Answers no request in particular: the session is over, and the payload says why.
  kNotice = 129,
};

/// Every version keeps this size, the first three fields and the last, so that a mismatch can be reported.
struct Header {
  uint32_t magic = kMessageMagic;
  uint8_t version = kProtocolVersion;
  Kind kind{};
  /// From a worker, a ferrule_code: unless it is FERRULE_OK, the payload is an error's text. In a request,
  /// flags.
  uint16_t code = 0;
  uint32_t session = 0;
  uint32_t sequence = 0;
  uint32_t instance = 0;
  uint32_t patience_ms = 0;
  uint64_t payload_bytes = 0;
  uint32_t payload_checksum = 0;
  uint32_t header_checksum = 0;

  bool is_from_worker() const { return kind >= Kind::kAnswer; }
};
static_assert(sizeof(Header) == 40);

/// A flag of kCreate and kLoad.
inline constexpr uint16_t kKeepDenormals = 1;

/// The answer to kHello.
struct Limits {
  uint64_t program_bytes;
  uint64_t message_bytes;
};

inline constexpr size_t kMaxErrorBytes = sizeof(ferrule_status::message);

template <class T>
ByteSpan bytes_of_value(const T& value) {
  return {reinterpret_cast<const std::byte*>(&value), sizeof(T)};
}

uint64_t encoded_bytes(const ferrule_tensor& tensor);
/// Returns the end of what it wrote.
std::byte* encode_tensor(const ferrule_tensor& tensor, std::byte* to);
/// Takes a tensor from the front of `rest`, which is aligned to 8 bytes, as a view. False if there is none.
[[nodiscard]] bool decode_tensor(ByteSpan& rest, ferrule_tensor& tensor);

}  // namespace ferrule::remote
