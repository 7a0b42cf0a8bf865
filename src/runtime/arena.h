#pragma once

#include <atomic>

#include "base/memory.h"

/// A block of working memory. It only ever grows, and holds nothing that outlasts a call but the outputs.
struct ferrule_arena {
 public:
  explicit ferrule_arena(const ferrule::Allocator& allocator) : allocator_(allocator) {}
  const ferrule::Allocator& allocator() const { return allocator_; }

  ferrule::Bytes block;
  /// Whose outputs are in the block.
  const void* last_user = nullptr;
  std::atomic<bool> in_use{false};

 private:
  ferrule::Allocator allocator_;
};
