#pragma once

#include <cstddef>
#include <span>

#include "base/memory.h"
#include "format/file.h"

namespace ferrule {

/// The float32 form of the weights that a file holds as float16, so that kernels need only one form.
class WidenedWeights {
 public:
  /// Afterwards `file` refers to this object.
  [[nodiscard]] bool widen(File& file, const Allocator& allocator, Status& status);

 private:
  Bytes floats_;
  Array<std::span<const std::byte>> weights_;
};

}  // namespace ferrule
