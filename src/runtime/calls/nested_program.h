// A whole program as one step of another.
#pragma once

#include "format/calls.h"
#include "format/file.h"
#include "runtime/backend.h"

namespace ferrule {

struct NestedPart {
  std::span<const std::byte> bytes;
  File file;
  size_t method = 0;
};

/// Verifies a blob's structure, and that the programs inside it are neither too deep nor too many.
[[nodiscard]] bool open_nested(std::span<const std::byte> blob, NestedPart& part, Status& status);

/// `options` are the outer load's, so the program inside finds the same backends. Null on failure.
std::unique_ptr<DelegateProgram, Release> load_nested(std::span<const std::byte> blob,
                                                      ferrule_load_options options,
                                                      const Allocator& allocator, Status& status);

}  // namespace ferrule
