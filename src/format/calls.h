// The blobs of the delegates that stand for one node: a user's operator, or a nested program.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/limits.h"

namespace ferrule {

/// Such a delegate's backend has an operator's name.
constexpr bool names_operator(std::string_view backend) {
  return backend.find("::") != std::string_view::npos;
}

/// An operator's blob is 64-bit words. After this come one for each input, which is 0 if it was left out, and
/// then the attributes.
struct KernelHeader {
  static constexpr uint64_t kMagic = 0x316c656e72656b46;  // "Fkernel1"

  uint64_t magic = kMagic;
  uint64_t inputs = 0;
  uint64_t outputs = 0;
  uint64_t attributes = 0;
};

/// Then come its name, and `count` numbers or bytes of text. Zeros, at least one, fill a text's last word.
struct AttributeHeader {
  uint64_t kind = 0;
  uint64_t name_bytes = 0;
  uint64_t count = 0;
};

inline constexpr std::string_view kNestedProgram = "ferrule::program";

/// A whole .fer file follows it.
struct NestedHeader {
  static constexpr uint64_t kMagic = 0x3164657473656e46;  // "Fnested1"

  uint64_t magic = kMagic;
  uint64_t method = 0;
  uint64_t reserved[6] = {};
};

static_assert(sizeof(NestedHeader) == kAlignment);

}  // namespace ferrule
