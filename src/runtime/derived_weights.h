#pragma once

#include <cstddef>

#include "backends/cpu/run/kernel.h"
#include "base/memory.h"
#include "format/file.h"

namespace ferrule {

/// The weights that kernels work out from a file's own, once for all instances. A step runs without them too.
class DerivedWeights {
 public:
  [[nodiscard]] bool derive(const File& file, cpu::Isa isa, const Allocator& allocator, Status& status);

  /// Empty if the step has none.
  cpu::Derived find(const fb::Step& step) const;

 private:
  struct Entry {
    const fb::Step* step;
    cpu::Derived derived;
  };

  Bytes memory_;
  /// In the order of their steps' addresses.
  Array<Entry> entries_;
};

/// A tensor's type and the upper bounds of its extents, with strides of 0. -1 gives an absent operand.
cpu::Operand operand_at_bounds(const fb::Method& method, int tensor);

}  // namespace ferrule
