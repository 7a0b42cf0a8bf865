#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace ferrule {

/// Where a program is written.
class Sink {
 public:
  virtual ~Sink() = default;

  /// Told once, before any write: nothing will be written past `bytes`.
  virtual void expect(uint64_t /*bytes*/) {}
  /// Writes may come in any order, and together leave no gap.
  virtual void write_at(uint64_t offset, std::span<const std::byte> bytes) = 0;
};

}  // namespace ferrule
